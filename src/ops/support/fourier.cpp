#include "ops/support/fourier.h"

#include <bit>
#include <numbers>
#include <utility>

#include "core/memory_limit.h"

namespace tenspeed {
namespace {

std::complex<double> clockwise_turn(size_t numerator, size_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

}  // namespace

FourierTransform::FourierTransform(int64_t length) {
  const auto n = static_cast<size_t>(length);
  const size_t padded = std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1);
  // The tables and the signal are at most four arrays of that length.
  require_memory(static_cast<int64_t>(padded), 4 * sizeof(Signal::value_type));
  roots_.resize(padded / 2);
  for (size_t i = 0; i < roots_.size(); ++i) roots_[i] = clockwise_turn(i, padded);
  if (padded == n) return;
  chirp_.resize(n);
  chirp_spectrum_.resize(padded);
  for (size_t i = 0, square = 0; i < n; square = (square + 2 * i + 1) % (2 * n), ++i) {
    chirp_[i] = clockwise_turn(square, 2 * n);
    chirp_spectrum_[i] = chirp_spectrum_[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
  }
  radix2(chirp_spectrum_);
}

void FourierTransform::radix2(Signal& signal) const {
  const size_t n = signal.size();
  for (size_t i = 1, reversed = 0; i < n; ++i) {
    size_t bit = n / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(signal[i], signal[reversed]);
  }
  for (size_t half = 1, root_step = n / 2; half < n; half *= 2, root_step /= 2) {
    for (size_t block = 0; block < n; block += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const std::complex<double> odd = signal[block + half + i] * roots_[i * root_step];
        signal[block + half + i] = signal[block + i] - odd;
        signal[block + i] += odd;
      }
    }
  }
}

void FourierTransform::forward(Signal& signal) const {
  if (chirp_.empty()) return radix2(signal);
  for (size_t i = 0; i < chirp_.size(); ++i) signal[i] *= chirp_[i];
  signal.resize(chirp_spectrum_.size());
  radix2(signal);
  // Conjugating before and after makes the second transform an inverse one.
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = std::conj(signal[i] * chirp_spectrum_[i]);
  radix2(signal);
  signal.resize(chirp_.size());
  for (size_t i = 0; i < chirp_.size(); ++i) signal[i] = std::conj(signal[i]) * chirp_[i];
}

void FourierTransform::inverse(Signal& signal) const {
  for (std::complex<double>& value : signal) value = std::conj(value);
  forward(signal);
  for (std::complex<double>& value : signal) value = std::conj(value) / static_cast<double>(signal.size());
}

}  // namespace tenspeed
