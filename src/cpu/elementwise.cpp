#include "cpu/batch.h"
#include "cpu/elementwise_program.h"
#include "cpu/loop_nest.h"
#include "cpu/lowering.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

using Instruction = ElementwiseProgram::Instruction;
using Source = ElementwiseProgram::Source;

// A chain's few live blocks fit the L1 cache.
constexpr int64_t kBlockElements = 1024;

/// Runs a program block by block. An operand that is strided or broadcast within the block is first gathered.
class Elementwise final : public Kernel {
 public:
  Elementwise(ElementwiseProgram program, const Kernels& kernels) : program_(std::move(program)), kernels_(kernels) {}

  std::string_view name() const override { return "elementwise"; }
  bool reads(size_t input) const override { return std::ranges::find(program_.inputs, input) != program_.inputs.end(); }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::Any; }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }
  bool works_in_place() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    std::optional<Shape> shape = Shape(program_.least_rank, 1);
    for (const size_t index : program_.inputs) {
      shape = broadcast_shapes(*shape, inputs[index].shape);
      if (!shape || !is_float(inputs[index])) return false;
    }
    outputs[0] = {DType::Float32, *shape};
    return true;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& output = outputs[0];
    std::vector<Strides> strides{output.strides};
    for (const size_t index : program_.inputs) {
      strides.push_back(broadcast_strides(inputs[index].shape, inputs[index].strides, output.shape));
    }
    const auto instructions = static_cast<double>(program_.instructions.size());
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
    const float* gathered_from = nullptr;
    int64_t gathered_rows = 0;
    int64_t gathered_columns = 0;
  };
  using Operands = SmallVector<Elements, 16>;

  static bool is_dense(const LoopNest& nest, const LoopNest::Block& block, size_t tensor) {
    return nest.column_step(tensor) == 1 && (block.rows == 1 || nest.row_pitch(tensor) == block.columns);
  }

  void fetch(const LoopNest& nest, const LoopNest::Block& block, size_t tensor, const float* start, float* scratch,
             Elements& elements) const {
    if (is_dense(nest, block, tensor)) {
      elements = {start};
    } else if (nest.column_step(tensor) == 0 && (block.rows == 1 || nest.row_pitch(tensor) == 0)) {
      elements = {start, 0};
    } else if (start != elements.gathered_from || block.rows > elements.gathered_rows ||
               block.columns != elements.gathered_columns) {
      kernels_.copy(start, nest.row_pitch(tensor), nest.column_step(tensor), scratch, block.columns, 1, block.rows,
                    block.columns);
      elements = {scratch, 1, start, block.rows, block.columns};
    }
  }

  void run_block(const LoopNest& nest, const LoopNest::Block& block, const Frame& frame, float* scratch, int64_t room,
                 Operands& operands) const {
    for (size_t i = 0; i < operands.size(); ++i, scratch += room) {
      fetch(nest, block, i + 1, frame.input(program_.inputs[i]) + nest.offset(block, i + 1), scratch, operands[i]);
    }
    const auto elements_of = [&](const Source& source) -> Elements {
      if (source.kind == Source::Kind::Number) return {&source.number, 0};
      return source.kind == Source::Kind::Input ? operands[source.index] : Elements{scratch + source.index * room};
    };
    float* output = frame.output() + nest.offset(block, 0);
    const bool writes_directly = is_dense(nest, block, 0);
    float* result = scratch;
    for (const Instruction& instruction : program_.instructions) {
      const bool is_last = &instruction == &program_.instructions.back();
      execute(instruction, elements_of(instruction.a), elements_of(instruction.b),
              is_last && writes_directly ? output : result, block.rows * block.columns);
      if (!is_last) result += room;
    }
    if (writes_directly) return;
    kernels_.copy(result, block.columns, 1, output, nest.row_pitch(0), nest.column_step(0), block.rows, block.columns);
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
};

}  // namespace

KernelPtr lower_elementwise(const Node& node, const Lowering& lowering) {
  if (!may_be_float(node.output())) return nullptr;
  std::optional<ElementwiseProgram> program = compile_elementwise(node);
  return program ? std::make_shared<Elementwise>(std::move(*program), lowering.kernels) : nullptr;
}

}  // namespace tenspeed::cpu
