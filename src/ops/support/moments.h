#pragma once

#include <cstdint>

namespace tenspeed {

struct Moments {
  double mean = 0;
  double variance = 0;
};

/// Over `runs` runs of `length` neighbouring elements, which start `stride` apart. Two passes keep the variance
/// accurate when it is small beside the mean. Unless `centred`, the mean is taken to be zero.
template <class T>
Moments moments_of(const T* x, int64_t length, bool centred = true, int64_t runs = 1, int64_t stride = 0) {
  const auto average = [&](auto term) {
    double sum = 0;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < length; ++i) sum += term(x[run * stride + i]);
    }
    return sum / static_cast<double>(runs * length);
  };
  const double mean = centred ? average([](double value) { return value; }) : 0;
  return {mean, average([&](double value) { return (value - mean) * (value - mean); })};
}

}  // namespace tenspeed
