#include <utility>

#include "cpu/batch.h"
#include "cpu/fused_epilogue.h"
#include "cpu/gemm.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

/// Rows of any tensor times a constant matrix, which is packed at load.
class PackedMatMul final : public Kernel {
 public:
  PackedMatMul(const Node& node, const Lowering& lowering)
      : kernels_(lowering.products(node.input(1)->constant()->shape()[node.operation.get_bool("transB") ? 1 : 0])),
        epilogue_(node),
        // A standard node without a bias is always served, so it needs no plain copy of its weights.
        may_decline_(node.body || (node.input(2) != nullptr && !node.input(2)->constant())) {
    const ConstantPtr& weights = node.input(1)->constant();
    const bool transposed = node.operation.get_bool("transB");
    depth_ = weights->shape()[transposed ? 1 : 0];
    columns_ = weights->shape()[transposed ? 0 : 1];
    const auto pack = [&](const void* source, float* target) {
      const int64_t width = kernels_.panel_width;
      const int64_t column_stride = transposed ? depth_ : 1;
      const int threads = threads_for(static_cast<double>(weights->size()) * kCostOfElement, lowering.threads);
      constexpr int64_t kColumns = 256;
      parallel_for(threads, ceil_div(columns_, kColumns), [&](int64_t part, int) {
        const int64_t first = part * kColumns;
        kernels_.pack(static_cast<const std::byte*>(source) + first * column_stride * sizeof(float),
                      transposed ? 1 : columns_, column_stride, depth_, std::min(kColumns, columns_ - first),
                      target + first * packed_depth(kernels_, depth_), packed_depth(kernels_, depth_) * width);
      });
    };
    packed_ = lowering.weights.get(weights, format("{}{}", name(), transposed ? " transposed" : ""),
                                   packed_size(kernels_, depth_, columns_), pack);
  }

  std::string_view name() const override {
    if (!kernels_.packs_pairs) return "gemm";
    return kernels_.are_pairs_float16 ? "gemm_fp16" : "gemm_bf16";
  }
  bool reads(size_t input) const override { return input != 1 && input <= fused::kResidualInput; }
  bool may_decline() const override { return may_decline_; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& a = inputs[0];
    if (!is_float(a) || a.rank() == 0 || a.shape.back() != depth_) return false;
    Operand output{DType::Float32, a.shape};
    output.shape.back() = columns_;
    if (!epilogue_.fits(inputs, output, columns_)) return false;
    outputs[0] = output;
    return true;
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == fused::kBiasInput ? Layout::Dense : Layout::Rows;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Rows; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const int64_t packed = packed_depth(kernels_, depth_);
    const GemmBlock whole{.rows = outputs[0].size() / columns_,
                          .columns = columns_,
                          .depth = depth_,
                          .a_pitch = row_pitch(inputs[0].shape, inputs[0].strides),
                          .b = packed_.get(),
                          .panel_stride = packed * kernels_.panel_width,
                          .c_pitch = row_pitch(outputs[0].shape, outputs[0].strides)};
    const Operand* residual = epilogue_.residual(inputs);
    const int64_t residual_pitch = residual != nullptr ? row_pitch(residual->shape, residual->strides) : 0;
    const GemmTiling tiling(kernels_, 1, whole.rows, columns_, packed, threads, packed % kPackedRun == 0);
    Workspace workspace;
    const RowPacking packing(tiling, workspace);
    const auto run = [=, this](const Frame& frame) {
      GemmBlock product = whole;
      product.a = frame.input(0);
      product.c = frame.output();
      product.epilogue = epilogue_.in(frame, residual_pitch);
      packing.forget(frame.workspace);
      parallel_for(tiling.threads(), tiling.task_count(), [&](int64_t index, int thread) {
        const GemmTiling::Task task = tiling.task(index);
        packing.multiply(kernels_, part_of(kernels_, product, task), task, frame.workspace, thread);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  const Kernels& kernels_;
  NodeEpilogue epilogue_;
  bool may_decline_;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  PackedWeights packed_;
};

/// A batch of products whose right sides are packed as they are needed.
class BatchedMatMul final : public Kernel {
 public:
  BatchedMatMul(const Node& node, const Kernels& kernels)
      : kernels_(kernels), epilogue_(node), transposed_(node.operation.get_bool("transB")) {}

  std::string_view name() const override { return "batched_gemm"; }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    return is_float(inputs[0]) && inputs[0].rank() >= 2 && inputs[1].rank() >= 2 &&
           epilogue_.fits(inputs, outputs[0], outputs[0].shape.back());
  }

  Layout input_layout(size_t input, Inputs inputs) const override {
    if (input == 0) return inputs[1].rank() == 2 ? Layout::Rows : Layout::InnerDense;
    return input == 1 ? Layout::Any : Layout::Dense;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& output = outputs[0];
    // With one right side for all, the batch is just more rows.
    const bool is_one_product = inputs[1].rank() == 2;
    const Shape batch = is_one_product ? Shape() : batch_shape(output.shape);
    const MatrixBatch a = is_one_product ? MatrixBatch({}, {row_pitch(inputs[0].shape, inputs[0].strides), 1})
                                         : MatrixBatch::of(inputs[0], batch);
    MatrixBatch b = MatrixBatch::of(inputs[1], batch);
    if (transposed_) std::swap(b.row_pitch, b.column_step);
    const int64_t batches = element_count(batch);
    const int64_t columns = output.shape.back();
    const int64_t rows = output.size() / batches / columns;
    const int64_t depth = inputs[0].shape.back();
    const GemmTiling tiling(kernels_, batches, rows, columns, depth, threads);
    Workspace workspace;
    const auto packed = workspace.add<float>(packed_size(kernels_, depth, tiling.most_columns()), tiling.threads());
    const auto packed_part = workspace.add<int64_t>(1, tiling.threads());
    const auto run = [=, this](const Frame& frame) {
      for (int thread = 0; thread < tiling.threads(); ++thread) *packed_part.in(frame.workspace, thread) = -1;
      parallel_for(tiling.threads(), tiling.task_count(), [&](int64_t index, int thread) {
        const GemmTiling::Task task = tiling.task(index);
        GemmBlock block{.columns = columns,
                        .depth = depth,
                        .a = frame.input(0) + a.offset(task.batch),
                        .a_pitch = a.row_pitch,
                        .b = packed.in(frame.workspace, thread),
                        .c = frame.output() + task.batch * rows * columns,
                        .c_pitch = columns,
                        .epilogue = epilogue_.in(frame, 0)};
        block = part_of(kernels_, block, task);
        block.panel_stride = depth * kernels_.panel_width;
        block.next_b = nullptr;
        const float* source = frame.input(1) + b.offset(task.batch) + task.column * b.column_step;
        const int64_t part = task.batch * columns + task.column;
        if (std::exchange(*packed_part.in(frame.workspace, thread), part) != part) {
          kernels_.pack(source, b.row_pitch, b.column_step, depth, task.columns, packed.in(frame.workspace, thread),
                        block.panel_stride);
        }
        multiply(kernels_, block);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  const Kernels& kernels_;
  NodeEpilogue epilogue_;
  bool transposed_;
};

bool is_plain_gemm(const Node& node) {
  const Operation& op = node.operation;
  if (!op.is("Gemm") || op.get_bool("transA") || op.get_float("alpha", 1) != 1) return false;
  return node.input(2) == nullptr || op.get_float("beta", 1) == 1;
}

/// Whether the node's constant bias, if it has one, is a row of the result's width.
bool has_row_for_bias(const Node& node, const Shape& weights) {
  if (node.input(2) == nullptr || !node.input(2)->constant()) return true;
  const Shape& bias = node.input(2)->constant()->shape();
  const int64_t columns = weights[node.operation.get_bool("transB") ? 0 : 1];
  return element_count(bias) == columns && (bias.empty() || bias.back() == columns);
}

}  // namespace

KernelPtr lower_matmul(const Node& node, const Lowering& lowering) {
  const bool is_fused = fused::is(node.operation, fused::kMatMul);
  if (!is_fused && !node.operation.is("MatMul") && !is_plain_gemm(node)) return nullptr;
  if (!may_be_float(node.input(0)) || !may_be_float(node.input(1))) return nullptr;
  const ConstantPtr& weights = node.input(1)->constant();
  if (weights && weights->shape().size() == 2 && weights->size() > 0 && has_row_for_bias(node, weights->shape())) {
    return std::make_shared<PackedMatMul>(node, lowering);
  }
  return is_fused ? nullptr : std::make_shared<BatchedMatMul>(node, lowering.kernels);
}

}  // namespace tenspeed::cpu
