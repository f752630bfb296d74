#include "quantize/integer_weights.h"

#include <cmath>

#include "core/convert.h"
#include "core/strided.h"

namespace tenspeed::quantize {
namespace {

/// Calls `visit(position, channel, values)` for runs of the stored elements that lie at one position on the axis.
template <class Visit>
void for_each_run(const Weights& weights, std::optional<size_t> axis, const Visit& visit) {
  const Shape& shape = weights.stored->shape();
  if (axis && weights.transposed) axis = 1 - *axis;
  const int64_t channels = axis ? shape[*axis] : 1;
  const int64_t run = product(shape, axis ? *axis + 1 : 0, shape.size());
  int64_t channel = 0;
  int64_t left = run;
  for_each_chunk(*weights.stored, [&](int64_t position, std::span<const float> values) {
    while (!values.empty()) {
      const int64_t count = std::min(left, std::ssize(values));
      visit(position, channel, values.first(count));
      values = values.subspan(count);
      position += count;
      if ((left -= count) > 0) continue;
      left = run;
      if (++channel == channels) channel = 0;
    }
  });
}

template <class Bits>
Tensor round_to_grids(const Weights& weights, std::optional<size_t> axis, const IntegerFormat& format,
                      const std::vector<Grid>& grids) {
  Tensor rounded(format.dtype, weights.stored->shape());
  const int32_t lowest = format.lowest();
  const int32_t highest = format.highest();
  for_each_run(weights, axis, [&](int64_t position, int64_t channel, std::span<const float> values) {
    const Grid grid = grids[channel];
    Bits* next = static_cast<Bits*>(rounded.raw()) + position;
    for (const float value : values) {
      const auto steps = static_cast<int32_t>(round_small(value / grid.scale));
      *next++ = static_cast<Bits>(std::clamp(steps + grid.zero, lowest, highest));
    }
  });
  if (!weights.transposed) return rounded;
  Tensor seen(format.dtype, weights.shape());
  copy_view(seen.shape(), rounded, {{1, seen.shape()[0]}}, seen, {dense_strides(seen.shape())});
  return seen;
}

}  // namespace

std::vector<Grid> fit_grids(const Weights& weights, std::optional<size_t> axis, const IntegerFormat& format) {
  std::vector<Range> ranges(axis ? weights.shape()[*axis] : 1);
  for_each_run(weights, axis, [&](int64_t /*position*/, int64_t channel, std::span<const float> values) {
    ranges[channel].add(values);
  });
  std::vector<Grid> grids;
  for (const Range& range : ranges) {
    if (!range.all_finite) fail_not_finite(weights);
    grids.push_back(fit_grid(range, format));
  }
  return grids;
}

QuantizedEdges add_grids(Graph& graph, const std::string& name, const std::vector<Grid>& grids, bool has_axis,
                         DType dtype) {
  const Shape shape = has_axis ? Shape{std::ssize(grids)} : Shape{};
  Tensor scales(DType::Float32, shape);
  Tensor zeros(DType::Int32, shape);
  std::ranges::transform(grids, scales.data<float>(), &Grid::scale);
  std::ranges::transform(grids, zeros.data<int32_t>(), &Grid::zero);
  return {nullptr, graph.add_constant(name + "_scale", scales),
          graph.add_constant(name + "_zero_point", convert(zeros, dtype))};
}

QuantizedEdges IntegerWeights::add(Graph& graph, const Weights& weights, std::optional<size_t> axis,
                                   const IntegerFormat& format, const std::vector<Grid>& grids) {
  const Form form{weights.transposed, axis, format, grids};
  std::vector<std::pair<Form, ConstantPtr>>& forms = made_[weights.stored];
  auto found = std::ranges::find(forms, form, &std::pair<Form, ConstantPtr>::first);
  if (found == forms.end()) {
    const auto round = size_of(format.dtype) == 1 ? round_to_grids<uint8_t> : round_to_grids<uint16_t>;
    found = forms.emplace(found, form, store_.keep(round(weights, axis, format, grids)));
  }
  QuantizedEdges edges = add_grids(graph, weights.name, grids, axis.has_value(), format.dtype);
  edges.values = graph.add_constant(weights.name + "_quantized", found->second);
  return edges;
}

}  // namespace tenspeed::quantize
