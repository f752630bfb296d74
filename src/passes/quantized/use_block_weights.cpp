#include <bit>

#include "core/check.h"
#include "ops/inference.h"
#include "ops/schema.h"
#include "passes/extended/expand_contrib.h"
#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// A scale for a whole column is repeated for blocks of this size.
constexpr int64_t kBlockOfColumn = 256;

/// A quantised constant matrix, read by the row and the column of the product.
class BlockMatrix {
 public:
  static std::optional<BlockMatrix> of(const Node& dequantizer, bool is_transposed) {
    const DType dtype = dequantizer.input(0)->type.dtype;
    if (!is_integer(dtype) || bit_width(dtype) > 8 || rank_of(dequantizer.output()) != 2) return std::nullopt;
    if (dequantizer.input(0)->constant()->size() < kLeastCompactWeights) return std::nullopt;
    const BlockMatrix matrix(dequantizer, is_transposed);
    if (dequantizer.input(1)->constant()->size() == 1) return matrix;
    const bool is_along_depth = resolve_axis(dequantizer.operation.get_int("axis", 1), 2) == (is_transposed ? 1 : 0);
    if (!matrix.has_blocks_) return is_along_depth ? std::nullopt : std::optional(matrix);
    const bool suits = is_along_depth && matrix.block_ >= 16 && matrix.block_ <= matrix.depth_ &&
                       std::has_single_bit(static_cast<uint64_t>(matrix.block_));
    return suits ? std::optional(matrix) : std::nullopt;
  }

  Edge* write_product(Builder& builder, Edge* x) const {
    Tensor scales(DType::Float32, {columns_ * blocks_});
    const Tensor& given = node_->input(1)->constant()->tensor();
    for (int64_t i = 0; i < scales.size(); ++i)
      scales.data<float>()[i] = given.data<float>()[parameter(i % blocks_, i / blocks_)];
    const ConstantPtr& weights = node_->input(0)->constant();
    const auto* values = static_cast<const uint8_t*>(weights->bytes());
    const Tensor packed = pack(depth_, blocks_ * block_, [&](int64_t k, int64_t column) {
      return values[is_transposed_ ? column * depth_ + k : k * columns_ + column];
    });
    weights->done_reading();
    const Operation product{std::string(kContribDomain),
                            "MatMulNBits",
                            1,
                            {{"K", depth_}, {"N", columns_}, {"bits", bits_}, {"block_size", block_}}};
    Builder::Edges inputs{x, builder.constant(packed.reshaped({columns_, blocks_, block_ * bits_ / 8})),
                          builder.constant(scales)};
    if (const std::optional<Tensor> zeros = zero_points()) inputs.push_back(builder.constant(*zeros));
    return builder.op(product, inputs);
  }

 private:
  BlockMatrix(const Node& dequantizer, bool is_transposed)
      : node_(&dequantizer),
        is_transposed_(is_transposed),
        has_blocks_(dequantizer.operation.get_int("block_size", 0) > 0 && dequantizer.input(1)->constant()->size() > 1),
        bits_(bit_width(dequantizer.input(0)->type.dtype)),
        depth_(dequantizer.input(0)->constant()->shape()[is_transposed ? 1 : 0]),
        columns_(dequantizer.input(0)->constant()->shape()[is_transposed ? 0 : 1]),
        block_(has_blocks_ ? dequantizer.operation.get_int("block_size") : kBlockOfColumn),
        blocks_(ceil_div(depth_, block_)) {
    const DType dtype = dequantizer.input(0)->type.dtype;
    if (dtype == DType::Int8 || dtype == DType::Int4 || dtype == DType::Int2) bias_ = 1 << (bits_ - 1);
  }

  int64_t parameter(int64_t block, int64_t column) const {
    if (!has_blocks_) return node_->input(1)->constant()->size() == 1 ? 0 : column;
    return is_transposed_ ? column * blocks_ + block : block * columns_ + column;
  }

  /// A row of bytes for each column, with room for `room` unsigned fields.
  template <class Read>
  Tensor pack(int64_t count, int64_t room, const Read& read) const {
    const int64_t pitch = ceil_div(room * bits_, 8);
    Tensor packed = Tensor::zeros(DType::UInt8, {columns_, pitch});
    uint8_t* bytes = packed.data<uint8_t>();
    // Strips of columns keep both sides in the cache.
    constexpr int64_t kStrip = 64;
    for (int64_t first = 0; first < columns_; first += kStrip) {
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t column = first; column < std::min(first + kStrip, columns_); ++column) {
          bytes[column * pitch + i * bits_ / 8] |= ((read(i, column) + bias_) & ((1 << bits_) - 1)) << (i * bits_ % 8);
        }
      }
    }
    return packed;
  }

  /// Nothing if all are in the middle of the range.
  std::optional<Tensor> zero_points() const {
    const Edge* edge = node_->input(2);
    const auto* zeros = edge != nullptr ? static_cast<const uint8_t*>(edge->constant()->tensor().raw()) : nullptr;
    bool are_usual = true;
    const Tensor packed = pack(blocks_, blocks_, [&](int64_t block, int64_t column) {
      const int zero = zeros != nullptr ? zeros[parameter(block, column)] : 0;
      are_usual &= zero + bias_ == 1 << (bits_ - 1);
      return zero;
    });
    return are_usual ? std::nullopt : std::optional(packed.reshaped({packed.size()}));
  }

  const Node* node_;
  bool is_transposed_;
  bool has_blocks_;
  int64_t bits_;
  int64_t depth_;
  int64_t columns_;
  int64_t block_;
  int64_t blocks_;
  int bias_ = 0;  // what makes a signed weight unsigned
};

}  // namespace

/// A product of floats with dequantised weights reads those as they are stored.
std::optional<Patch> use_block_weights(const Node& root) {
  if (!is_one_of(root, {"Gemm", "MatMul"}) || !rank_of(root.output())) return std::nullopt;
  const Operation& op = root.operation;
  if (op.get_bool("transA") || op.get_float("alpha", 1) != 1 || op.get_float("beta", 1) != 1) return std::nullopt;
  const Node* transpose = producer(root.input(1), "Transpose");
  const bool is_swapped = transpose != nullptr && swaps_last_axes(*transpose);
  const Node* dequantizer = constant_dequantizer_of(is_swapped ? transpose->input(0) : root.input(1));
  const std::optional<BlockMatrix> matrix =
      dequantizer != nullptr ? BlockMatrix::of(*dequantizer, is_swapped != op.get_bool("transB")) : std::nullopt;
  if (!matrix) return std::nullopt;
  return Builder::patch(op.opset, [matrix, &root](Builder& builder) {
    return Builder::Edges{plus(builder, matrix->write_product(builder, root.input(0)), root.input(2))};
  });
}

}  // namespace tenspeed::passes
