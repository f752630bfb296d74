// Weights of a few bits, with a scale and a zero point for each block of them.

#include <algorithm>
#include <array>

#include "ops/registry.h"
#include "ops/support/indices.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kScales = 2, kZeros, kGroups, kBias };

int64_t bits_of(const Operation& op) {
  const int64_t bits = op.get_int("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, got {}", bits);
  return bits;
}

int64_t checked_block_size(int64_t size) {
  require(size >= 16 && (size & (size - 1)) == 0, "block_size must be a power of two, 16 or more, got {}", size);
  return size;
}

/// Field `i` of a row of bytes that are filled from their low bits up.
float packed_field(const uint8_t* row, int64_t i, int64_t bits) {
  return static_cast<float>(row[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1));
}

float middle_of_range(int64_t bits) { return static_cast<float>(1 << (bits - 1)); }

/// Older exporters flatten the parameters, so only their number is checked.
void expect_size(const Inference& node, size_t input, std::string_view name, const Dim& size) {
  if (!node.has_input(input)) return;
  require(!differ(product(node.dims(input)), size), "{} must have {} elements, got {}", name, size, node.dims(input));
}

void matmul_shapes(Inference& node) {
  using enum DType;
  if (node.op.get_bool("weight_prepacked")) fail(ErrorCode::NotImplemented, "weight_prepacked is not implemented");
  const int64_t depth = node.op.get_int("K");
  const int64_t columns = node.op.get_int("N");
  require(depth > 0 && columns > 0, "K and N must be positive, got {} and {}", depth, columns);
  const int64_t bits = bits_of(node.op);
  const int64_t block = checked_block_size(node.op.get_int("block_size"));
  const int64_t blocks = ceil_div(depth, block);
  expect_dtype(node, 0, "A", {Float32, Float16, BFloat16});
  expect_dtype(node, 1, "B", {UInt8});
  for (const size_t i : {kScales, kBias}) expect_dtype(node, i, "scales and bias", {node.dtype(0)});
  expect_dtype(node, kZeros, "zero_points", {UInt8, node.dtype(0)});
  expect_dtype(node, kGroups, "g_idx", {Int32});
  expect_size(node, 1, "B", Dim(columns) * blocks * (block / 8 * bits));
  expect_size(node, kScales, "scales", Dim(columns) * blocks);
  const bool has_packed_zeros = node.has_input(kZeros) && node.dtype(kZeros) == UInt8;
  expect_size(node, kZeros, "zero_points", Dim(columns) * (has_packed_zeros ? ceil_div(blocks * bits, 8) : blocks));
  expect_dims(node, kGroups, "g_idx", {depth});
  expect_dims(node, kBias, "the bias", {columns});
  node.set_dims(0, matmul_dims(node.dims(0), {depth, columns}));
}

/// MatMulNBits's B.
class PackedMatrix {
 public:
  explicit PackedMatrix(const Call& call)
      : bits_(bits_of(call.op)),
        block_(call.op.get_int("block_size")),
        blocks_(ceil_div(call.op.get_int("K"), block_)),
        bytes_(call.input(1).data<uint8_t>()),
        scales_(call.input(kScales).data<float>()),
        zeros_(call.optional_input(kZeros)),
        groups_(call.has_input(kGroups) ? call.input(kGroups).data<int32_t>() : nullptr) {}

  /// Decodes a column from row `first` on.
  void read(int64_t column, int64_t first, std::span<float> weights) const {
    const uint8_t* bytes = bytes_ + column * blocks_ * (block_ / 8 * bits_);
    const int64_t end = first + std::ssize(weights);
    for (int64_t row = first; row < end;) {
      const int64_t group = groups_ != nullptr ? groups_[row] : row / block_;
      require(group >= 0 && group < blocks_, "g_idx must be between 0 and {}, got {}", blocks_ - 1, group);
      const int64_t run_end = groups_ != nullptr ? row + 1 : std::min(end, (group + 1) * block_);
      const float scale = scales_[column * blocks_ + group];
      const float zero = zero_point(column, group);
      for (; row < run_end; ++row) weights[row - first] = (packed_field(bytes, row, bits_) - zero) * scale;
    }
  }

 private:
  float zero_point(int64_t column, int64_t group) const {
    if (zeros_ == nullptr) return middle_of_range(bits_);
    if (zeros_->dtype() != DType::UInt8) return zeros_->data<float>()[column * blocks_ + group];
    return packed_field(zeros_->data<uint8_t>() + column * ceil_div(blocks_ * bits_, 8), group, bits_);
  }

  int64_t bits_;
  int64_t block_;
  int64_t blocks_;
  const uint8_t* bytes_;
  const float* scales_;
  const Tensor* zeros_;
  const int32_t* groups_;
};

// "accuracy_level" only permits a coarser A, so float32 serves every level.
void matmul(Call& call) {
  const PackedMatrix b(call);
  const int64_t depth = call.op.get_int("K");
  const int64_t columns = call.op.get_int("N");
  const int64_t rows = call.output().size() / columns;
  float* y = call.output().data<float>();
  const float* bias = call.has_input(kBias) ? call.input(kBias).data<float>() : nullptr;
  for (int64_t i = 0; i < rows * columns; ++i) y[i] = bias != nullptr ? bias[i % columns] : 0;
  // The weights are decoded a tile at a time, of the size that `add_product` works on.
  constexpr int64_t kTileDepth = 128;
  constexpr int64_t kTileWidth = 16;
  std::array<float, kTileDepth * kTileWidth> tile{};
  for (int64_t column = 0; column < columns; column += kTileWidth) {
    const int64_t width = std::min(columns - column, kTileWidth);
    for (int64_t first = 0; first < depth; first += kTileDepth) {
      const int64_t count = std::min(depth - first, kTileDepth);
      for (int64_t i = 0; i < width; ++i) b.read(column + i, first, std::span(tile).subspan(i * kTileDepth, count));
      add_product<float>({rows, count, width}, {call.input(0).data<float>() + first, depth},
                         {tile.data(), 1, kTileDepth}, {y + column, columns});
    }
  }
}

/// How GatherBlockQuantized's table is stored. Only uint8 packs several elements into one, along the last axis.
struct TableFormat {
  TableFormat(const Operation& op, DType dtype, int64_t rank)
      : gathered(resolve_axis(op.get_int("gather_axis", 0), rank)),
        quantized(resolve_axis(op.get_int("quantize_axis", 1), rank)),
        is_packed(dtype == DType::UInt8),
        bits(is_packed ? bits_of(op) : 8),
        block(op.get_int("block_size", 128)) {
    if (block != 0 || !is_floating(dtype)) checked_block_size(block);
  }

  size_t gathered;
  size_t quantized;
  bool is_packed;
  int64_t bits;
  int64_t block;  ///< 0 for the whole axis
};

void gather_types(Inference& node) { node.set_dtype(0, node.dtype(kScales)); }

void gather_shapes(Inference& node) {
  using enum DType;
  expect_dtype(node, 0, "the data",
               {UInt8, UInt4, Int4, Float4E2M1, Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ});
  expect_indices(node, 1);
  expect_float(node, kScales, "scales");
  expect_dtype(node, kZeros, "zero_points", {node.dtype(0)});
  const TableFormat table(node.op, node.dtype(0), node.rank(0));
  Dims data = node.dims(0);
  data.back() = data.back() * (8 / table.bits);
  Dims blocks = data;
  blocks[table.quantized] = table.block == 0 ? 1 : floor_div(data[table.quantized] - 1, table.block) + 1;
  if (is_floating(node.dtype(0))) {
    require(!node.has_input(kZeros), "{} data cannot have zero points", node.dtype(0));
    expect_rank(node, kScales, "scales", node.rank(0));
    expect_broadcasts_to(node, kScales, "scales", blocks);
  } else {
    expect_dims(node, kScales, "scales", blocks);
  }
  blocks.back() = floor_div(blocks.back() * table.bits + 7, 8);
  expect_dims(node, kZeros, "zero_points", blocks);
  Dims dims(data.begin(), data.begin() + table.gathered);
  dims.append(node.dims(1).begin(), node.dims(1).end());
  dims.append(data.begin() + table.gathered + 1, data.end());
  node.set_dims(0, dims);
}

/// The element of the data or the zero points at an index that counts unpacked elements. Axes of size 1 broadcast.
double element_at(const Tensor& tensor, const Shape& index, int64_t packed_bits = 0) {
  const Shape& shape = tensor.shape();
  int64_t row = 0;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) row = row * shape[axis] + (shape[axis] > 1 ? index[axis] : 0);
  if (packed_bits != 0) return packed_field(tensor.data<uint8_t>() + row * shape.back(), index.back(), packed_bits);
  return double_at(tensor, row * shape.back() + (shape.back() > 1 ? index.back() : 0));
}

void gather(Call& call) {
  const Tensor& data = call.input(0);
  const TableFormat table(call.op, data.dtype(), data.rank());
  const int64_t packed_bits = table.is_packed ? table.bits : 0;
  const Indices indices(call.input(1));
  Shape shape = data.shape();
  shape.back() *= 8 / table.bits;
  const int64_t entries = std::exchange(shape[table.gathered], call.input(1).size());
  const auto decode = [&](Shape index) -> double {
    const int64_t entry = indices[index[table.gathered]];
    if (entry < -entries || entry >= entries) return 0;  // so the operator is defined, unlike Gather
    index[table.gathered] = resolve_index(entry, entries);
    const double value = element_at(data, index, packed_bits);
    index[table.quantized] = table.block == 0 ? 0 : index[table.quantized] / table.block;
    double zero = table.is_packed ? middle_of_range(table.bits) : 0;
    if (call.has_input(kZeros)) zero = element_at(call.input(kZeros), index, packed_bits);
    return (value - zero) * element_at(call.input(kScales), index);
  };
  Tensor result(DType::Float64, shape);
  Shape index(shape.size(), 0);
  for (double& element : result.span<double>()) {
    element = decode(index);
    next_index(index, shape);
  }
  convert_into(result, call.output());
}

}  // namespace

void register_block_quantized(OpRegistry& ops) {
  ops.add("MatMulNBits", {.domain = kContribDomain,
                          .inputs = {3, 6},
                          .attributes = "K N accuracy_level bits block_size weight_prepacked",
                          .shapes = matmul_shapes,
                          .compute = matmul,
                          .widen = true});
  ops.add("GatherBlockQuantized", {.domain = kContribDomain,
                                   .inputs = {3, 4},
                                   .attributes = "bits block_size gather_axis quantize_axis",
                                   .types = gather_types,
                                   .shapes = gather_shapes,
                                   .compute = gather});
}

}  // namespace tenspeed
