#include <array>

#include "cpu/isa.h"
#include "cpu/loop_nest.h"
#include "cpu/lowering.h"
#include "cpu/quantized/dynamic_range.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kBlockElements = 8192;
constexpr size_t kBytes = 0;
constexpr size_t kFloats = 1;

class DynamicQuantize final : public Kernel {
 public:
  explicit DynamicQuantize(const QuantizedKernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "dynamic_quantize"; }
  bool may_decline() const override { return true; }
  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override { return inputs[0].size() > 0; }

  Layout input_layout(size_t /*input*/, Inputs inputs) const override {
    const Operand& x = inputs[0];
    const bool is_image = x.rank() > 2 && !satisfies(Layout::Rows, x.shape, x.strides) &&
                          satisfies(Layout::ChannelsLast, x.shape, x.strides);
    return is_image ? Layout::ChannelsLast : x.rank() > 1 ? Layout::Rows : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const LoopNest nest(inputs[0].shape, std::array{outputs[0].strides, inputs[0].strides}, kBlockElements);
    threads = threads_for(static_cast<double>(inputs[0].size()) * kCostOfElement / 2, threads);
    Workspace workspace;
    const auto ranges = workspace.add<DynamicRange>(1, threads);
    const auto run = [=, this](const Frame& frame) {
      const auto for_each_block = [&](const auto& visit) {
        parallel_for(threads, nest.block_count(), [&](int64_t index, int thread) {
          const LoopNest::Block block = nest.block(index);
          const float* x = frame.input(0) + nest.offset(block, kFloats);
          uint8_t* y = frame.output<uint8_t>() + nest.offset(block, kBytes);
          if (nest.column_step(kFloats) == 1 && nest.column_step(kBytes) == 1) {
            return visit({x, nest.row_pitch(kFloats)}, {y, nest.row_pitch(kBytes)}, block.rows, block.columns, thread);
          }
          for (int64_t row = 0; row < block.rows; ++row) {
            visit({x + row * nest.row_pitch(kFloats), nest.column_step(kFloats)},
                  {y + row * nest.row_pitch(kBytes), nest.column_step(kBytes)}, block.columns, 1, thread);
          }
        });
      };
      for (int thread = 0; thread < threads; ++thread) *ranges.in(frame.workspace, thread) = {};
      for_each_block([&](RowsOf<const float> x, RowsOf<uint8_t> /*y*/, int64_t rows, int64_t columns, int thread) {
        DynamicRange& range = *ranges.in(frame.workspace, thread);
        kernels_.find_range(x, rows, columns, range.lowest, range.highest);
      });
      DynamicRange all;
      for (int thread = 0; thread < threads; ++thread) {
        const DynamicRange& range = *ranges.in(frame.workspace, thread);
        all = {std::min(all.lowest, range.lowest), std::max(all.highest, range.highest)};
      }
      const Quantization to = all.quantization();
      *frame.output(1) = to.scale;
      *frame.output<uint8_t>(2) = static_cast<uint8_t>(to.zero);
      for_each_block([&](RowsOf<const float> x, RowsOf<uint8_t> y, int64_t rows, int64_t columns, int /*thread*/) {
        kernels_.quantize(x, y, rows, columns, to);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  const QuantizedKernels& kernels_;
};

}  // namespace

KernelPtr lower_dynamic_quantize(const Node& node, const Lowering& lowering) {
  if (!node.operation.is("DynamicQuantizeLinear")) return nullptr;
  return std::make_shared<DynamicQuantize>(quantized_kernels(lowering.kernels));
}

}  // namespace tenspeed::cpu
