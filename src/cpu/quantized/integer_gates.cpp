#include "cpu/quantized/integer_gates.h"

#include "cpu/isa.h"
#include "cpu/quantized/dynamic_range.h"
#include "ops/fused_quantized.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kTaskRows = 96;
constexpr int64_t kTaskColumns = 128;

}  // namespace

bool IntegerGates::serves(const Node& node, size_t weights, size_t scales) {
  for (const size_t input : {weights, scales, scales + 1}) {
    if (node.input(input) == nullptr || !node.input(input)->constant()) return false;
  }
  const Constant& values = *node.input(weights)->constant();
  const Constant& scale = *node.input(scales)->constant();
  const Constant& zero = *node.input(scales + 1)->constant();
  const Shape& shape = values.shape();
  if (shape.size() != 3 || shape[0] > 2 || values.size() == 0 || !fused::is_bytes(node.input(weights))) return false;
  return scale.dtype() == DType::Float32 && zero.dtype() == values.dtype() && zero.shape() == scale.shape() &&
         (scale.shape() == Shape{shape[0]} || scale.shape() == Shape{shape[0], shape[2]});
}

IntegerGates::IntegerGates(const Node& node, size_t weights, size_t scales, const Lowering& lowering)
    : kernels_(quantized_kernels(lowering.kernels)),
      directions_(static_cast<int>(node.input(weights)->constant()->shape()[0])),
      packing_(kernels_, node.input(weights)->constant()->shape()[1], node.input(weights)->constant()->shape()[2]),
      scales_(directions_ * packing_.padded_columns()),
      zeros_(scales_.size()) {
  const bool is_signed = node.input(weights)->type.dtype == DType::Int8;
  const int64_t columns = packing_.columns();
  const auto pack = [&](const void* source, float* target) {
    for (int direction = 0; direction < directions_; ++direction) {
      const uint8_t* first = static_cast<const uint8_t*>(source) + direction * packing_.depth() * columns;
      int8_t* packed = reinterpret_cast<int8_t*>(target) + direction * packing_.bytes();
      packing_.pack({first, is_signed, 1, columns}, 0, packing_.panel_count(), packed);
      packing_.finish(packed);
    }
  };
  packed_ = lowering.weights.get(node.input(weights)->constant(), format("{} integer gates", kernels_.floats->name),
                                 directions_ * packing_.bytes() / 4, pack);
  const Tensor scale = node.input(scales)->constant()->tensor();
  const Tensor zero = node.input(scales + 1)->constant()->tensor();
  for (int64_t i = 0; i < directions_ * columns; ++i) {
    const int64_t from = scale.rank() == 1 ? i / columns : i;
    const int64_t to = i / columns * packing_.padded_columns() + i % columns;
    scales_[to] = scale.data<float>()[from];
    zeros_[to] = static_cast<int8_t>(static_cast<const uint8_t*>(zero.raw())[from] ^ (is_signed ? 0 : kSignBit));
    has_zeros_ |= zeros_[to] != 0;
  }
}

IntegerGates::Room IntegerGates::reserve(Workspace& workspace, int64_t rows) const {
  const int64_t tiled_rows = round_up(rows, kernels_.floats->tile_rows);
  return {workspace.add<uint8_t>(checked_multiply(rows, packing_.padded_depth()), directions_),
          workspace.add<uint8_t>(checked_multiply(tiled_rows, packing_.arranged_row_bytes()), directions_),
          workspace.add<int32_t>(rows, directions_), workspace.add<int32_t>(packing_.padded_columns(), directions_),
          workspace.add<float>(packing_.padded_columns(), directions_)};
}

void IntegerGates::multiply(const Product& product, const Room& room, void* workspace) const {
  const int direction = product.direction;
  const int64_t depth = packing_.depth();
  const int64_t padded_depth = packing_.padded_depth();
  DynamicRange range;
  kernels_.find_range({product.x, depth}, product.rows, depth, range.lowest, range.highest);
  const Quantization to = range.quantization();
  uint8_t* bytes = room.bytes.in(workspace, direction);
  kernels_.quantize({product.x, depth}, {bytes, padded_depth}, product.rows, depth, to);
  RowsOf<const uint8_t> left{bytes, padded_depth};
  int32_t* row_sums = room.row_sums.in(workspace, direction);
  if (has_zeros_) kernels_.sum_rows(left, product.rows, depth, row_sums);
  const int8_t* weights = reinterpret_cast<const int8_t*>(packed_.get()) + direction * packing_.bytes();
  if (const int64_t pitch = packing_.arranged_row_bytes()) {
    uint8_t* arranged = room.arranged.in(workspace, direction);
    packing_.arrange(left, {arranged, pitch}, product.rows, weights);
    left = {arranged, pitch};
  }

  const int64_t padded_columns = packing_.padded_columns();
  const int32_t* sums = packing_.column_sums(weights);
  const int32_t* zeros = zeros_.data() + direction * padded_columns;
  int32_t* offsets = room.offsets.in(workspace, direction);
  // The terms may wrap around where their sum does not.
  const uint32_t shift = kernels_.input_shift;
  for (int64_t i = 0; i < padded_columns; ++i) {
    offsets[i] = static_cast<int32_t>(to.zero * (static_cast<uint32_t>(depth) * zeros[i] - sums[i]) + shift * sums[i]);
  }
  float* scales = room.scales.in(workspace, direction);
  kernels_.floats->binary(BinaryOp::Mul, scales_.data() + direction * padded_columns, 1, &to.scale, 0, scales,
                          padded_columns);

  const int64_t across = ceil_div(packing_.columns(), kTaskColumns);
  parallel_for(product.threads, ceil_div(product.rows, kTaskRows) * across, [&](int64_t task, int /*thread*/) {
    const int64_t row = task / across * kTaskRows;
    const int64_t column = (product.goes_backwards ? across - 1 - task % across : task % across) * kTaskColumns;
    const IntegerBlock block{.rows = std::min(kTaskRows, product.rows - row),
                             .columns = std::min(kTaskColumns, packing_.columns() - column),
                             .words = padded_depth / kernels_.word_factors,
                             .a = {left.first + row * left.pitch, left.pitch},
                             .b = weights + column * padded_depth,
                             .column_sums = sums + column,
                             .is_centred = packing_.centres(),
                             .offsets = offsets + column,
                             .row_sums = has_zeros_ ? row_sums + row : nullptr,
                             .weight_zeros = zeros + column,
                             .scales = scales + column,
                             .c = {product.c.first + row * product.c.pitch + column, product.c.pitch}};
    kernels_.sum_products(block);
    if (product.bias == nullptr) return;
    kernels_.floats->finish(block.c.first, block.c.pitch, block.c.first, block.c.pitch, block.rows, block.columns,
                            {product.bias + column});
  });
}

}  // namespace tenspeed::cpu
