#include "cpu/lowering.h"
#include "cpu/work.h"
#include "ops/fused.h"

namespace tenspeed::cpu {
namespace {

/// Layer and RMS normalisation over the last axis.
class LayerNorm final : public Kernel {
 public:
  LayerNorm(const Node& node, const Kernels& kernels)
      : kernels_(kernels),
        axis_(node.operation.get_int("axis", -1)),
        epsilon_(node.operation.get_float("epsilon", 1e-5F)),
        subtracts_mean_(node.body ? !node.operation.get_bool("rms") : node.operation.is("LayerNormalization")) {}

  std::string_view name() const override { return "layer_norm"; }
  bool reads(size_t input) const override { return input < 3; }
  bool may_decline() const override { return true; }
  bool works_in_place() const override { return true; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::Rows : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Rows; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& x = inputs[0];
    if (!is_float(x) || x.rank() == 0 || (axis_ != -1 && axis_ + 1 != static_cast<int64_t>(x.rank()))) return false;
    for (const size_t index : {1, 2}) {
      const Operand* row = optional_operand(inputs, index);
      if (row == nullptr) continue;
      if (!is_float(*row) || row->rank() == 0 || row->rank() > x.rank()) return false;
      if (row->size() != x.shape.back() || row->shape.back() != x.shape.back()) return false;
    }
    outputs[0] = {DType::Float32, x.shape};
    return true;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& x = inputs[0];
    const NormRows all{.input_pitch = row_pitch(x.shape, x.strides),
                       .output_pitch = row_pitch(x.shape, outputs[0].strides),
                       .rows = x.size() / x.shape.back(),
                       .columns = x.shape.back(),
                       .epsilon = epsilon_,
                       .subtract_mean = subtracts_mean_};
    threads = threads_for(static_cast<double>(x.size()) * 2 * kCostOfElement, threads);
    return {[=, this, input_count = inputs.size()](const Frame& frame) {
      parallel_ranges(threads, all.rows, [&](int64_t first, int64_t end, int) {
        NormRows rows = all;
        rows.input = frame.input(0) + first * all.input_pitch;
        rows.output = frame.output() + first * all.output_pitch;
        rows.rows = end - first;
        rows.scale = input_count > 1 ? frame.input(1) : nullptr;
        rows.bias = input_count > 2 ? frame.input(2) : nullptr;
        kernels_.normalize(rows);
      });
    }};
  }

 private:
  const Kernels& kernels_;
  int64_t axis_;
  float epsilon_;
  bool subtracts_mean_;
};

}  // namespace

KernelPtr lower_layer_norm(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  const bool is_norm = fused::is(op, fused::kLayerNorm) || op.is("LayerNormalization") || op.is("RMSNormalization") ||
                       op.is("SimplifiedLayerNormalization");
  if (!is_norm || node.outputs().size() != 1 || !may_be_float(node.input(0))) return nullptr;
  return std::make_shared<LayerNorm>(node, lowering.kernels);
}

}  // namespace tenspeed::cpu
