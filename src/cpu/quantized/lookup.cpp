#include <array>

#include "cpu/isa.h"
#include "cpu/loop_nest.h"
#include "cpu/lowering.h"
#include "cpu/work.h"
#include "ops/fused_quantized.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kBlockElements = 16384;
constexpr size_t kTarget = 0;
constexpr size_t kSource = 1;

class Lookup final : public Kernel {
 public:
  explicit Lookup(const QuantizedKernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "lookup"; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::Any : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    outputs[0] = {inputs[1].dtype, inputs[0].shape};
    return fused::is_byte(inputs[0].dtype);
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const LoopNest nest(inputs[0].shape, std::array{outputs[0].strides, inputs[0].strides}, kBlockElements);
    const bool has_runs = nest.column_step(kSource) == 1 && nest.column_step(kTarget) == 1;
    threads = threads_for(static_cast<double>(inputs[0].size()) * kCostOfElement / 4, threads);
    Workspace workspace;
    const auto scratch = workspace.add<uint8_t>(has_runs ? 0 : kBlockElements, threads);
    const auto run = [=, this](const Frame& frame) {
      parallel_for(threads, nest.block_count(), [&](int64_t index, int thread) {
        const LoopNest::Block block = nest.block(index);
        const RowsOf<const uint8_t> x{frame.input<uint8_t>(0) + nest.offset(block, kSource), nest.row_pitch(kSource)};
        const RowsOf<uint8_t> y{frame.output<uint8_t>() + nest.offset(block, kTarget), nest.row_pitch(kTarget)};
        if (has_runs) return kernels_.look_up(x, y, block.rows, block.columns, frame.input<uint8_t>(1));
        const RowsOf<uint8_t> dense{scratch.in(frame.workspace, thread), block.columns};
        kernels_.copy_bytes(x, nest.column_step(kSource), dense, 1, block.rows, block.columns, 0);
        kernels_.look_up({dense.first, dense.pitch}, dense, block.rows, block.columns, frame.input<uint8_t>(1));
        kernels_.copy_bytes({dense.first, dense.pitch}, 1, y, nest.column_step(kTarget), block.rows, block.columns, 0);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  const QuantizedKernels& kernels_;
};

}  // namespace

KernelPtr lower_lookup(const Node& node, const Lowering& lowering) {
  if (!fused::is(node.operation, fused::kLookup)) return nullptr;
  return std::make_shared<Lookup>(quantized_kernels(lowering.kernels));
}

}  // namespace tenspeed::cpu
