#include "cpu/isa.h"
#include "cpu/quantized/integer_gemm.h"

namespace tenspeed::cpu {
namespace {

/// Rows of any tensor times a constant matrix, which is packed at load.
class PackedIntegerMatMul final : public Kernel {
 public:
  PackedIntegerMatMul(const Node& node, const Lowering& lowering, int64_t depth, int64_t columns)
      : gemm_(node, lowering, 1, depth, columns, {.channel_stride = columns}), depth_(depth), columns_(columns) {}

  std::string_view name() const override { return "integer_gemm"; }
  bool reads(size_t input) const override { return input != 1 && gemm_.stages().reads(input); }
  bool may_decline() const override { return gemm_.stages().is_fused(); }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    if (inputs[0].rank() == 0 || inputs[0].shape.back() != depth_) return false;
    outputs[0].shape = inputs[0].shape;
    outputs[0].shape.back() = columns_;
    return gemm_.stages().accept(inputs, outputs[0], outputs[0].rank() - 1);
  }

  Layout input_layout(size_t input, Inputs inputs) const override {
    return input == 0 || &inputs[input] == gemm_.stages().residual(inputs) ? Layout::Rows : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Rows; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const auto pitch = [](const Operand* rows) { return rows != nullptr ? row_pitch(rows->shape, rows->strides) : 0; };
    return gemm_.prepare({.rows = outputs[0].size() / columns_,
                          .input_pitch = pitch(inputs.data()),
                          .pitches = {pitch(outputs.data()), pitch(gemm_.stages().residual(inputs))}},
                         threads);
  }

 private:
  IntegerGemm gemm_;
  int64_t depth_;
  int64_t columns_;
};

/// A batch of products whose right sides are packed as they are needed.
class BatchedIntegerMatMul final : public Kernel {
 public:
  BatchedIntegerMatMul(const Node& node, const QuantizedKernels& kernels) : kernels_(kernels), stages_(node, kernels) {}

  std::string_view name() const override { return "batched_integer_gemm"; }
  bool reads(size_t input) const override { return stages_.reads(input); }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Shape& a = inputs[0].shape;
    const Shape& b = inputs[1].shape;
    if (a.size() < 2 || b.size() < 2 || a.back() == 0 || a.back() != b[b.size() - 2]) return false;
    const std::optional<Shape> batch = broadcast_shapes(batch_shape(a), batch_shape(b));
    if (!batch) return false;
    outputs[0].shape = *batch;
    outputs[0].shape.push_back(a[a.size() - 2]);
    outputs[0].shape.push_back(b.back());
    return stages_.accept(inputs, outputs[0], outputs[0].rank() - 1);
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::InnerDense : input == 1 ? Layout::Any : Layout::Dense;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Shape& shape = outputs[0].shape;
    const Shape batch = batch_shape(shape);
    const MatrixBatch left = MatrixBatch::of(inputs[0], batch);
    const auto gemm = std::make_shared<IntegerGemm>(stages_, kernels_, inputs[0].shape.back(), shape.back());
    Launch launch = gemm->prepare({.rows = shape[shape.size() - 2],
                                   .input_pitch = left.row_pitch,
                                   .pitches = {shape.back(), shape.back()},
                                   .batches = element_count(batch),
                                   .left = left,
                                   .right = MatrixBatch::of(inputs[1], batch)},
                                  threads);
    return {[gemm, run = std::move(launch.run)](const Frame& frame) { run(frame); }, launch.workspace_bytes};
  }

 private:
  const QuantizedKernels& kernels_;
  IntegerStages stages_;
};

}  // namespace

KernelPtr lower_integer_matmul(const Node& node, const Lowering& lowering) {
  if (!node.operation.is("MatMulInteger") && !fused::is(node.operation, fused::kIntegerMatMul)) return nullptr;
  if (!IntegerStages::serves(node)) return nullptr;
  const ConstantPtr& weights = node.input(1)->constant();
  if (weights && weights->shape().size() == 2 && weights->size() > 0) {
    return std::make_shared<PackedIntegerMatMul>(node, lowering, weights->shape()[0], weights->shape()[1]);
  }
  return std::make_shared<BatchedIntegerMatMul>(node, quantized_kernels(lowering.kernels));
}

}  // namespace tenspeed::cpu
