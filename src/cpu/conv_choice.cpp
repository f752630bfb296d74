// Which algorithm a convolution gets.

#include "cpu/conv_algorithm.h"
#include "cpu/core_traits.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {
namespace {

/// Of strides or dilations, if it is the same along all axes.
std::optional<int64_t> common_value(std::span<const int64_t> values) {
  if (values.empty()) return 1;
  return std::ranges::count(values, values[0]) == std::ssize(values) ? std::optional(values[0]) : std::nullopt;
}

/// The time for each pair of channels, in multiply-adds, of so many rows in all times so many matrices. Fetching the
/// weights is what limits a small map.
double cost_of(const Kernels& kernels, int64_t matrices, int64_t rows) {
  return static_cast<double>(std::max(rows, core_traits(kernels).multiply_adds_per_fetch * matrices));
}

/// Null if the direct form is faster, as it more often is in bfloat16, which Winograd is too inexact for. `output` is
/// the expected size of the map.
ConvAlgorithmPtr choose_winograd(const Kernels& kernels, const Kernels& products, const Filter& filter,
                                 const Shape& output, int64_t stride, int64_t dilation) {
  if (std::min(filter.group_inputs, filter.outputs) < 16 || products.multiplies_tiles) return nullptr;
  if (stride > 1 && !core_traits(kernels).gains_by_strided_winograd) return nullptr;
  // Transforming a point costs about as much as 20 multiply-adds, once for each input and each output channel.
  const double overhead =
      1 + 20.0 / static_cast<double>(filter.group_inputs) + 20.0 / static_cast<double>(filter.outputs);
  const auto tiles_of = [&](int64_t tile) {
    return winograd_tiles(output[0], tile, dilation) * winograd_tiles(output[1], tile, dilation);
  };
  // Each point is a product of its own, which takes as long to start as to do this many rows.
  constexpr int64_t kRowsToStart = 4;
  const Winograd* best = nullptr;
  double least = cost_of(kernels, 9, 9 * output[0] * output[1]) / (products.packs_pairs ? 2 : 1);
  for (const Winograd* candidate : {&kernels.winograd2, &kernels.winograd4, &kernels.winograd4_strided}) {
    if (candidate->stride != stride) continue;
    const int64_t side = (candidate->tile - 1) * stride + 3;
    const int64_t tile = candidate->tile;
    const double cost =
        cost_of(kernels, (tile + 2) * (tile + 2), side * side * (tiles_of(tile) + kRowsToStart)) * overhead;
    if (cost < least) best = candidate;
    least = std::min(least, cost);
  }
  // The compact form needs 32 registers, and its loads take twice as long as its multiply-adds. A small filter stays in
  // the cache, and gains nothing by it.
  if (stride == 1 && kernels.lanes == 16 && filter.group_inputs * filter.outputs >= 128 * 128 &&
      cost_of(kernels, 9, 2 * 36 * round_up(tiles_of(4), CompactWinograd::kTileGroup)) * overhead < least) {
    return make_compact_winograd_conv(kernels, filter);
  }
  return best != nullptr ? make_winograd_conv(kernels, filter, *best) : nullptr;
}

/// Whether the kernel lies along one axis, and Winograd's way is clearly faster for it.
bool suits_winograd_line(const Kernels& kernels, const Operation& operation, const Shape& kernel, const Filter& filter,
                         const Shape& map) {
  const auto axis = static_cast<size_t>(std::ranges::max_element(kernel) - kernel.begin());
  if (kernel[axis] != filter.taps || std::min(filter.group_inputs, filter.outputs) < 48) return false;
  const std::span<const int64_t> pads = operation.get_ints("pads");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] != 0 && i % kernel.size() != axis) return false;
  }
  const std::span<const int64_t> dilations = operation.get_ints("dilations");
  const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
  if (dilation < 1 || dilation > map[axis]) return false;
  const int64_t lines = element_count(map) / map[axis];
  const int64_t matrices = 6 * ceil_div(filter.taps, 3);
  const double overhead =
      1.1 + 8.0 / static_cast<double>(filter.group_inputs) + 16.0 / static_cast<double>(filter.outputs);
  return cost_of(kernels, matrices, matrices * lines * winograd_tiles(map[axis], 4, dilation)) * overhead <
         cost_of(kernels, filter.taps, filter.taps * element_count(map));
}

/// Where a size is dynamic, a guess: networks halve their maps as they double their channels, and a signal is long.
Shape expected_map(const Edge& output, const Shape& kernel, const Filter& filter) {
  constexpr int64_t kLong = 1024;
  const int64_t side = std::max<int64_t>(4096 / std::max(filter.outputs, filter.group_inputs), 4);
  Shape map(kernel.size(), kernel.size() == 1 ? kLong : side);
  for (size_t axis = 0; axis < map.size() && output.type.dims && output.type.dims->size() == 2 + map.size(); ++axis) {
    const Dim& dim = (*output.type.dims)[2 + axis];
    if (dim.is_constant()) map[axis] = std::clamp<int64_t>(dim.value(), 1, kLong);
  }
  return map;
}

}  // namespace

bool is_depthwise(const Kernels& kernels, const Filter& filter, const Shape& weights) {
  const int64_t group_size = filter.group_inputs;
  const bool shares_vectors = group_size <= std::min<int64_t>(kernels.lanes, 4) && group_size != 3;
  return filter.groups > 1 && shares_vectors && filter.group_outputs() == group_size && weights.size() <= 4;
}

ConvAlgorithmPtr choose_algorithm(const Kernels& kernels, const Kernels& products, const Operation& operation,
                                  const Shape& weights, const Filter& filter, const Edge* output) {
  if (is_depthwise(kernels, filter, weights)) return make_depthwise_conv(kernels, filter, weights.back());
  if (filter.groups == 1 && filter.group_inputs < 8 && filter.taps > 1 && weights.size() <= 4 &&
      common_value(operation.get_ints("dilations")) == 1) {
    return make_stem_conv(kernels, filter);
  }
  if (filter.groups > 1 || output == nullptr) return make_gemm_conv(kernels, filter);
  const Shape map = expected_map(*output, spatial(weights), filter);
  const std::optional<int64_t> stride = common_value(operation.get_ints("strides"));
  const std::optional<int64_t> dilation = common_value(operation.get_ints("dilations"));
  if (spatial(weights) == Shape{3, 3} && stride && dilation &&
      (dilation == 1 || (stride == 1 && *dilation > 1 && *dilation < std::ranges::min(map) / 2))) {
    if (ConvAlgorithmPtr chosen = choose_winograd(kernels, products, filter, map, *stride, *dilation)) return chosen;
  }
  if (stride == 1 && !products.packs_pairs && suits_winograd_line(kernels, operation, spatial(weights), filter, map)) {
    return make_winograd_line_conv(kernels, filter);
  }
  return make_gemm_conv(products, filter);
}

}  // namespace tenspeed::cpu
