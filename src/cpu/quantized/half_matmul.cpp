#include <cstring>

#include "cpu/fused_epilogue.h"
#include "cpu/isa.h"
#include "cpu/quantized/compact_gemm.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

CompactGemm::Weights pack_halves(const Node& node, const Lowering& lowering) {
  const ConstantPtr& constant = node.input(1)->constant();
  const bool transposed = node.operation.get_bool("transB");
  const int64_t depth = constant->shape()[transposed ? 1 : 0];
  const int64_t columns = constant->shape()[transposed ? 0 : 1];
  const int64_t width = quantized_kernels(lowering.kernels).floats->panel_width;
  const int64_t panels = ceil_div(columns, width);
  const auto pack = [&](const void* source, float* target) {
    const int threads = threads_for(static_cast<double>(constant->size()) * kCostOfElement, lowering.threads);
    parallel_for(threads, panels, [&](int64_t panel, int /*thread*/) {
      const int64_t count = std::min(width, columns - panel * width);
      for (int64_t k = 0; k < depth; ++k) {
        std::byte* row = reinterpret_cast<std::byte*>(target) + 2 * (panel * depth + k) * width;
        const std::byte* from = static_cast<const std::byte*>(source) +
                                2 * (transposed ? panel * width * depth + k : k * columns + panel * width);
        if (!transposed) std::memcpy(row, from, 2 * count);
        for (int64_t i = 0; transposed && i < count; ++i) std::memcpy(row + 2 * i, from + 2 * i * depth, 2);
        std::fill(row + 2 * count, row + 2 * width, std::byte{0});
      }
    });
  };
  return {.kind = constant->dtype() == DType::Float16 ? CompactPanel::Kind::Float16 : CompactPanel::Kind::BFloat16,
          .depth = depth,
          .columns = columns,
          .panel_floats = depth * width / 2,
          .packed = lowering.weights.get(constant, format("halves by {}{}", width, transposed ? " transposed" : ""),
                                         panels * depth * width / 2, pack)};
}

/// It never declines, as its body would keep a second copy of the weights.
class HalfMatMul final : public Kernel {
 public:
  HalfMatMul(const Node& node, const Lowering& lowering)
      : gemm_(quantized_kernels(lowering.kernels), pack_halves(node, lowering)), epilogue_(node) {}

  std::string_view name() const override { return "half_gemm"; }
  bool reads(size_t input) const override { return input == 0 || input == fused::kBiasInput; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Shape& shape = inputs[0].shape;
    require(!shape.empty() && shape.back() == gemm_.weights().depth, "the input's last axis must have size {}, got {}",
            gemm_.weights().depth, shape);
    outputs[0] = {DType::Float32, shape};
    outputs[0].shape.back() = gemm_.weights().columns;
    return true;
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::Rows : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Rows; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return gemm_.prepare(
        inputs[0], outputs[0], [this](const Frame& frame) { return epilogue_.in(frame, 0); }, threads);
  }

 private:
  CompactGemm gemm_;
  NodeEpilogue epilogue_;
};

}  // namespace

KernelPtr lower_half_matmul(const Node& node, const Lowering& lowering) {
  if (!fused::is(node.operation, fused::kMatMul) || !fused::is_half(node.input(1))) return nullptr;
  return std::make_shared<HalfMatMul>(node, lowering);
}

}  // namespace tenspeed::cpu
