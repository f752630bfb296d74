#include "cpu/batch.h"
#include "cpu/elementwise_program.h"
#include "cpu/isa.h"
#include "cpu/loop_nest.h"
#include "cpu/lowering.h"
#include "cpu/work.h"
#include "ops/fused_quantized.h"

namespace tenspeed::cpu {
namespace {

using Input = ElementwiseProgram::Input;
using Instruction = ElementwiseProgram::Instruction;
using Source = ElementwiseProgram::Source;

// A chain's few live blocks fit the L1 cache.
constexpr int64_t kBlockElements = 1024;

/// Runs a program block by block. An operand that is strided or broadcast within the block is first gathered.
class Elementwise final : public Kernel {
 public:
  Elementwise(ElementwiseProgram program, const Kernels& kernels)
      : program_(std::move(program)), kernels_(kernels), quantized_(quantized_kernels(kernels)) {}

  std::string_view name() const override { return "elementwise"; }
  bool reads(size_t input) const override {
    return std::ranges::find(program_.inputs, input, &Input::position) != program_.inputs.end();
  }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::Any; }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }
  bool works_in_place() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    std::optional<Shape> shape = Shape(program_.least_rank, 1);
    for (const auto& [index, quantization] : program_.inputs) {
      shape = broadcast_shapes(*shape, inputs[index].shape);
      if (!shape || inputs[index].dtype != dtype_for(quantization)) return false;
    }
    outputs[0] = {dtype_for(program_.result), *shape};
    return true;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& output = outputs[0];
    std::vector<Strides> strides{output.strides};
    for (const Input& input : program_.inputs) {
      strides.push_back(broadcast_strides(inputs[input.position].shape, inputs[input.position].strides, output.shape));
    }
    const auto instructions = static_cast<double>(std::max<size_t>(program_.instructions.size(), 1));
    threads = threads_for(static_cast<double>(output.size()) * instructions * kCostOfElement, threads);
    const int64_t room = std::min(kBlockElements, round_up(output.size(), kernels_.lanes));
    Workspace workspace;
    const auto blocks =
        workspace.add<float>((std::ssize(program_.inputs) + std::ssize(program_.instructions)) * room, threads);
    const auto run = [=, this, nest = LoopNest(output.shape, strides, kBlockElements)](const Frame& frame) {
      parallel_ranges(threads, nest.block_count(), [&](int64_t first, int64_t end, int thread) {
        Operands operands(program_.inputs.size());
        for (int64_t index = first; index < end; ++index) {
          run_block(nest, nest.block(index), frame, blocks.in(frame.workspace, thread), room, operands);
        }
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Elements {
    const float* data = nullptr;
    int64_t step = 1;
    // What was gathered last. A per-channel operand is the same for every block.
    const void* gathered_from = nullptr;
    int64_t gathered_rows = 0;
    int64_t gathered_columns = 0;
  };
  using Operands = SmallVector<Elements, 16>;

  static bool is_dense(const LoopNest& nest, const LoopNest::Block& block, size_t tensor) {
    return nest.column_step(tensor) == 1 && (block.rows == 1 || nest.row_pitch(tensor) == block.columns);
  }

  static DType dtype_for(const std::optional<Quantization>& quantization) {
    return quantization ? fused::dtype_of(*quantization) : DType::Float32;
  }

  void fetch(const LoopNest& nest, const LoopNest::Block& block, size_t input, const Frame& frame, float* scratch,
             Elements& elements) const {
    const auto& [position, quantization] = program_.inputs[input];
    const size_t tensor = input + 1;
    const int64_t pitch = nest.row_pitch(tensor);
    const int64_t step = nest.column_step(tensor);
    const uint8_t* start = frame.input<uint8_t>(position) + nest.offset(block, tensor) * (quantization ? 1 : 4);
    const auto* floats = reinterpret_cast<const float*>(start);
    if (!quantization && is_dense(nest, block, tensor)) {
      elements = {floats};
    } else if (step == 0 && (block.rows == 1 || pitch == 0) && !program_.instructions.empty()) {
      if (quantization) quantized_.dequantize({start}, {scratch}, 1, 1, *quantization);
      elements = {quantization ? scratch : floats, 0};
    } else if (start != elements.gathered_from || block.rows > elements.gathered_rows ||
               block.columns != elements.gathered_columns) {
      if (!quantization) {
        kernels_.copy(floats, pitch, step, scratch, block.columns, 1, block.rows, block.columns);
      } else if (step == 1) {
        quantized_.dequantize({start, pitch}, {scratch, block.columns}, block.rows, block.columns, *quantization);
      } else {
        uint8_t bytes[kBlockElements];
        quantized_.copy_bytes({start, pitch}, step, {bytes, block.columns}, 1, block.rows, block.columns, 0);
        quantized_.dequantize({bytes}, {scratch}, 1, block.rows * block.columns, *quantization);
      }
      elements = {scratch, 1, start, block.rows, block.columns};
    }
  }

  void run_block(const LoopNest& nest, const LoopNest::Block& block, const Frame& frame, float* scratch, int64_t room,
                 Operands& operands) const {
    for (size_t i = 0; i < operands.size(); ++i, scratch += room) fetch(nest, block, i, frame, scratch, operands[i]);
    if (program_.instructions.empty()) return store(nest, block, operands[0].data, frame);
    const auto elements_of = [&](const Source& source) -> Elements {
      if (source.kind == Source::Kind::Number) return {&source.number, 0};
      return source.kind == Source::Kind::Input ? operands[source.index] : Elements{scratch + source.index * room};
    };
    const bool writes_directly = !program_.result && is_dense(nest, block, 0);
    float* result = scratch;
    for (const Instruction& instruction : program_.instructions) {
      const bool is_last = &instruction == &program_.instructions.back();
      execute(instruction, elements_of(instruction.a), elements_of(instruction.b),
              is_last && writes_directly ? frame.output() + nest.offset(block, 0) : result, block.rows * block.columns);
      if (!is_last) result += room;
    }
    if (!writes_directly) store(nest, block, result, frame);
  }

  void store(const LoopNest& nest, const LoopNest::Block& block, const float* result, const Frame& frame) const {
    const int64_t offset = nest.offset(block, 0);
    if (!program_.result) {
      return kernels_.copy(result, block.columns, 1, frame.output() + offset, nest.row_pitch(0), nest.column_step(0),
                           block.rows, block.columns);
    }
    const RowsOf<uint8_t> output{frame.output<uint8_t>() + offset, nest.row_pitch(0)};
    if (nest.column_step(0) == 1) {
      return quantized_.quantize({result, block.columns}, output, block.rows, block.columns, *program_.result);
    }
    uint8_t bytes[kBlockElements];
    quantized_.quantize({result}, {bytes}, 1, block.rows * block.columns, *program_.result);
    quantized_.copy_bytes({bytes, block.columns}, 1, output, nest.column_step(0), block.rows, block.columns, 0);
  }

  void execute(const Instruction& instruction, const Elements& a, const Elements& b, float* y, int64_t count) const {
    if (instruction.kind == Instruction::Kind::Binary) {
      return kernels_.binary(instruction.binary, a.data, a.step, b.data, b.step, y, count);
    }
    if (a.step == 0) std::fill_n(y, count, *a.data);
    const float* x = a.step == 0 ? y : a.data;
    if (instruction.kind == Instruction::Kind::Unary) return kernels_.unary(instruction.unary, x, y, count);
    kernels_.finish(x, 0, y, 0, 1, count, {.activation = instruction.activation});
  }

  ElementwiseProgram program_;
  const Kernels& kernels_;
  const QuantizedKernels& quantized_;
};

}  // namespace

KernelPtr lower_elementwise(const Node& node, const Lowering& lowering) {
  if (!may_be_float(node.output()) && !fused::is_bytes(node.output())) return nullptr;
  std::optional<ElementwiseProgram> program = compile_elementwise(node);
  if (!program || program->result.has_value() != fused::is_bytes(node.output())) return nullptr;
  return std::make_shared<Elementwise>(std::move(*program), lowering.kernels);
}

}  // namespace tenspeed::cpu
