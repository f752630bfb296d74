#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace tenspeed {

/// The discrete Fourier transform of one length, any at all, in n log n time.
class FourierTransform {
 public:
  using Signal = std::vector<std::complex<double>>;

  explicit FourierTransform(int64_t length);

  /// In place. The signal must have the transform's length.
  void forward(Signal& signal) const;
  void inverse(Signal& signal) const;

 private:
  void radix2(Signal& signal) const;

  Signal roots_;
  // Unless the length is a power of two, the transform is a convolution with a chirp (Bluestein's algorithm).
  Signal chirp_;
  Signal chirp_spectrum_;
};

}  // namespace tenspeed
