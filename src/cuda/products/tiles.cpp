#include "cuda/products/tiles.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/check.h"
#include "cuda/lowering/window.h"

namespace tenspeed::cuda {
namespace {

using Role = ProductArguments::Operand;

struct Tile {
  int rows, columns, depth_bytes, stages;
  int row_warps, column_warps, depth_warps;

  int threads() const { return row_warps * column_warps * depth_warps * kWarp; }
  /// The stages, whose place the sums take at the end.
  int shared_bytes() const {
    return std::max(stages * (rows + columns) * (depth_bytes + kVectorBytes), depth_warps * rows * (columns + 8) * 4);
  }
};

// Large tiles reuse what they load. Small ones make enough blocks for a small product, and share out its depth among
// their warps, so that a block's chain of steps is short. All but the first fit the 64 KiB of the oldest GPUs.
constexpr Tile kTiles[] = {{128, 128, 64, 4, 2, 4, 1}, {128, 64, 64, 4, 2, 2, 1}, {64, 64, 128, 3, 2, 2, 1},
                           {128, 32, 64, 4, 4, 1, 1},  {64, 32, 128, 4, 2, 1, 2}, {32, 32, 256, 3, 1, 1, 4},
                           {16, 32, 256, 4, 1, 1, 4}};
constexpr int kTileCount = std::size(kTiles);
constexpr int kExactTile = 2;
/// With more rows, unpacking a tile of weights for them all repays itself.
constexpr int64_t kMostRowsByColumns = 4;

/// A product in the terms of the kernel.
class Tiling {
 public:
  Tiling(CudaDevice& device, const Product& product)
      : device_(device), product_(product), operands_{product.c, product.a, product.b, product.bias, product.residual} {
    arguments_.rows = to_int(product.rows());
    arguments_.columns = to_int(product.columns());
    arguments_.depth = to_int(product.depth());
    arguments_.epilogue = product.epilogue;
    product.convolution ? describe_convolution() : describe_matrices();
  }

  bool fits(const Tile& tile) const { return tile.shared_bytes() <= device_.gpu().most_shared_bytes; }

  /// Whether at least half of it is used, or none is smaller.
  bool suits(const Tile& tile) const {
    return fits(tile) && tile.rows < 2 * std::max(arguments_.rows, 16) &&
           tile.columns < 2 * std::max(arguments_.columns, 32);
  }

  int64_t blocks(const Tile& tile) const {
    return ceil_div(arguments_.rows, tile.rows) * ceil_div(arguments_.columns, tile.columns) * product_.batches();
  }

  /// The largest that keeps most processors busy.
  int likeliest() const {
    int best = kTileCount - 1;
    for (int i = kTileCount - 2; i >= 0; --i) {
      if (suits(kTiles[i]) && 4 * blocks(kTiles[i]) >= int64_t{3} * device_.gpu().processors) best = i;
    }
    return best;
  }

  const Function& function(const Tile& tile, bool is_exact = false) const {
    const DType dtype = product_.a.dtype;
    const std::string variant = format(
        "struct Variant {{\nusing Type = {};\n"
        "static constexpr int kRows = {}, kColumns = {}, kDepthBytes = {}, kStages = {};\n"
        "static constexpr int kRowWarps = {}, kColumnWarps = {}, kDepthWarps = {}, kAxes = {}, kBits = {};\n"
        "static constexpr bool kUsesTensorCores = {}, kIsTransposed = {}, kCopiesA = {}, kCopiesB = {};\n}};",
        type_name(dtype), tile.rows, tile.columns, tile.depth_bytes, tile.stages, tile.row_warps, tile.column_warps,
        tile.depth_warps, product_.convolution ? product_.c.rank() - 2 : 0,
        product_.packing ? product_.packing->bits : 0, !is_exact && may_use_tensor_cores(device_, dtype),
        product_.convolution && product_.convolution->is_transposed, copies_a_, copies_b_);
    return device_.function(
        kernel_source("product.cuh", "ProductArguments", tile.threads(), "Product<Variant>(a).run();", variant));
  }

  Launch launch(const Tile& tile, bool is_exact = false) const {
    ProductArguments arguments = arguments_;
    arguments.row_tiles = divisor(ceil_div(arguments.rows, tile.rows));
    arguments.column_tiles = divisor(ceil_div(arguments.columns, tile.columns));
    return launch(function(tile, is_exact), {blocks(tile), tile.threads(), static_cast<size_t>(tile.shared_bytes())},
                  arguments);
  }

  Launch launch_by_columns() const {
    ProductArguments arguments = arguments_;
    arguments.row_tiles = divisor(arguments.rows);
    const Function& by_columns = device_.function(
        kernel_source("block_weights.cuh", "ProductArguments", kThreads,
                      format("multiply_by_columns<{}, {}>(a);", type_name(product_.a.dtype), product_.packing->bits)));
    return launch(by_columns, {ceil_div(int64_t{arguments.rows} * arguments.columns, kThreads / kWarp)}, arguments);
  }

 private:
  int64_t run_length() const { return kVectorBytes / static_cast<int64_t>(size_of(product_.a.dtype)); }

  Launch launch(const Function& kernel, const Grid& grid, ProductArguments arguments) const {
    if (!product_.packing) return launch_of(kernel, grid, arguments, operands_);
    const Packing& packing = *product_.packing;
    arguments.block_weights = {.blocks = to_int(ceil_div(arguments.depth, packing.block)),
                               .block_shift = std::countr_zero<uint64_t>(packing.block),
                               .zeros_are_packed = packing.zeros.dtype == DType::UInt8};
    std::array<Place, Role::kOperands> places;
    std::ranges::transform(operands_, places.begin(), &Array::place);
    const auto run = [&kernel, grid, arguments, places, scales = packing.scales.place,
                      zeros = packing.zeros.place](const Frame& frame) mutable {
      for (size_t k = 0; k < places.size(); ++k) arguments.pointers[k] = places[k].in(frame);
      arguments.block_weights.scales = scales.in(frame);
      arguments.block_weights.zeros = zeros.in(frame);
      CudaStream::of(frame).launch(kernel, grid, &arguments);
    };
    return {.run = run, .can_be_replayed = true};
  }

  void note_vectors(size_t axis) {
    for (const int role : {Role::kC, Role::kA, Role::kBias, Role::kResidual}) {
      if (operands_[role].has_vectors(axis)) arguments_.vectors |= 1U << role;
    }
  }

  void describe_matrices() {
    const auto& [c, a, b, bias, residual] = operands_;
    const size_t row = c.rank() - 2;
    const size_t column = row + 1;
    set_walk(arguments_.batch, {c.shape.begin(), c.shape.end() - 2}, operands_, 1);
    arguments_.a_row = a.strides[row];
    arguments_.a_depth = a.strides[column];
    arguments_.b_depth = b.strides[row];
    arguments_.b_column = b.strides[column];
    arguments_.c_row = c.strides[row];
    if (bias.present()) arguments_.bias_column = bias.strides[column];
    if (residual.present()) {
      arguments_.residual_row = residual.strides[row];
      arguments_.residual_column = residual.strides[column];
    }
    note_vectors(column);
    copies_a_ = arguments_.depth % run_length() == 0 && a.has_vectors(column);
    copies_b_ = arguments_.depth % run_length() == 0 && !product_.packing && b.has_vectors(row);
  }

  /// The groups are the batch.
  void describe_convolution() {
    const auto& [c, a, b, bias, residual] = operands_;
    const auto& [window, groups, is_transposed] = *product_.convolution;
    const int64_t channels = a.shape[1] / groups;
    std::array<Array, Role::kOperands> by_group;
    for (int role = 0; role < Role::kOperands; ++role) {
      if (!operands_[role].present()) continue;
      const size_t axis = role == Role::kB ? 0 : 1;
      by_group[role].strides = {operands_[role].shape[axis] / groups * operands_[role].strides[axis]};
    }
    set_walk(arguments_.batch, {groups}, by_group, 1);
    const size_t depth_axis = is_transposed ? 0 : 1;
    arguments_.channels = divisor(channels);
    arguments_.a_row = a.strides[0];
    arguments_.a_depth = a.strides[1];
    arguments_.b_depth = b.strides[depth_axis];
    arguments_.b_column = b.strides[1 - depth_axis];
    arguments_.c_row = pixel_pitch(c.shape, c.strides);
    if (bias.present()) arguments_.bias_column = bias.strides[1];
    if (residual.present()) arguments_.residual_row = pixel_pitch(residual.shape, residual.strides);
    arguments_.residual_column = 1;
    set_window_axes(arguments_.axes, window, a, b);
    if (groups == 1 || arguments_.columns % run_length() == 0) note_vectors(1);
    copies_a_ = channels % run_length() == 0 && a.has_vectors(1);
    copies_b_ = channels % run_length() == 0 && b.has_vectors(depth_axis);
  }

  CudaDevice& device_;
  const Product& product_;
  std::array<Array, Role::kOperands> operands_;
  ProductArguments arguments_;
  bool copies_a_ = false;
  bool copies_b_ = false;
};

}  // namespace

std::vector<Candidate> tile_candidates(CudaDevice& device, const Product& product, std::optional<int> index) {
  const Tiling tiling(device, product);
  std::vector<Candidate> candidates;
  for (int i = 0; i < kTileCount; ++i) {
    if (index ? i == *index && tiling.fits(kTiles[i]) : tiling.suits(kTiles[i]))
      candidates.push_back({i, tiling.launch(kTiles[i])});
  }
  return candidates;
}

std::string tile_name(int index) { return format("{}x{}", kTiles[index].rows, kTiles[index].columns); }

Launch exact_launch(CudaDevice& device, const Product& product) {
  return Tiling(device, product).launch(kTiles[kExactTile], true);
}

Launch quickest_tile_launch(CudaDevice& device, const Product& product, LastTile& last) {
  const Tiling tiling(device, product);
  if (product.packing && product.rows() <= kMostRowsByColumns) return tiling.launch_by_columns();
  const int best = tiling.likeliest();
  const int earlier = last.index;
  const bool must_wait = !tiling.function(kTiles[best]).is_compiled();
  const int chosen = must_wait && earlier >= 0 && tiling.function(kTiles[earlier]).is_compiled() ? earlier : best;
  last.index = chosen;
  return tiling.launch(kTiles[chosen]);
}

}  // namespace tenspeed::cuda
