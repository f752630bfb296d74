#include "cpu/conv_algorithm.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {

std::optional<Filter> filter_of(const Operation& operation, const Shape& weights) {
  const int64_t groups = operation.get_int("group", 1);
  if (weights.size() < 3 || weights.size() > 2 + kSpatialAxes || element_count(weights) == 0) return std::nullopt;
  if (groups < 1 || weights[0] % groups != 0) return std::nullopt;
  return Filter{weights[0], weights[1], groups, product(weights, 2, weights.size())};
}

std::optional<Shape> convolved_shape(const Operation& operation, const Shape& input, const Shape& weights,
                                     const Filter& filter) {
  if (input.size() != weights.size() || input[1] != filter.inputs()) return std::nullopt;
  const std::span<const int64_t> declared = operation.get_ints("kernel_shape");
  if (!declared.empty() && !std::ranges::equal(declared, spatial(weights))) return std::nullopt;
  const Shape map = resolve_window(operation, spatial(input), spatial(weights)).output;
  Shape shape{input[0], filter.outputs};
  shape.append(map.begin(), map.end());
  return shape;
}

}  // namespace tenspeed::cpu
