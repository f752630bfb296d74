#include "quantize/bias_correction.h"

#include <numeric>

#include "core/convert.h"
#include "core/strided.h"

namespace tenspeed::quantize {

void ChannelMeans::add(const Tensor& floats) {
  if (floats.rank() < 3 || floats.size() == 0) return;
  const int64_t channels = floats.shape()[1];
  const int64_t area = floats.size() / floats.shape()[0] / channels;
  sums_.resize(channels);
  for (int64_t plane = 0; plane < floats.size() / area; ++plane) {
    const float* first = floats.data<float>() + plane * area;
    sums_[plane % channels] += std::reduce(first, first + area, 0.0);
  }
  count_ += floats.size() / channels;
}

std::vector<float> ChannelMeans::means() const {
  std::vector<float> means;
  for (const double sum : sums_) means.push_back(static_cast<float>(sum / static_cast<double>(count_)));
  return means;
}

void correct_bias(std::span<float> bias, const Weights& filters, const Tensor& rounded, std::span<const Grid> grids,
                  std::span<const float> means) {
  const Shape shape = filters.shape();
  if (shape.size() < 3 || shape[0] != std::ssize(bias)) return;
  const int64_t groups = std::ssize(means) / shape[1];
  if (groups == 0 || shape[0] % groups != 0) return;
  const int64_t taps = product(shape, 2, shape.size());
  const Tensor levels = convert(rounded, DType::Int32);
  std::vector<float> exact(shape[1] * taps);
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const Grid grid = grids[filter % grids.size()];
    const int32_t* level = levels.data<int32_t>() + filter * std::ssize(exact);
    const float* weight = exact.data();
    read_floats(*filters.stored, filter * std::ssize(exact), exact);
    double shift = 0;
    for (const float mean : means.subspan(filter / (shape[0] / groups) * shape[1], shape[1])) {
      for (int64_t tap = 0; tap < taps; ++tap)
        shift += mean * (*weight++ - double{grid.scale} * (*level++ - grid.zero));
    }
    bias[filter] += static_cast<float>(shift);
  }
  filters.stored->done_reading();
}

}  // namespace tenspeed::quantize
