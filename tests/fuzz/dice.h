#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <random>

namespace tenspeed::fuzz {

/// Random choices that are the same on every platform, and favour the values that arithmetic goes wrong on.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int64_t below(size_t count) { return static_cast<int64_t>(engine_() % count); }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class Items>
  auto& pick(Items&& items) {
    return items[below(std::size(items))];
  }

  int64_t huge() {
    constexpr int kPowers[] = {12, 16, 24, 30, 31, 31, 32, 40, 48, 53, 56, 61, 62};
    const int64_t power = int64_t{1} << pick(kPowers);
    return one_in(5) ? std::numeric_limits<int64_t>::max() - below(2) : power - below(2);
  }

  /// Around the widths of vectors, tiles and blocks.
  int64_t size() {
    constexpr int64_t kEdges[] = {8, 12, 16, 24, 32, 48, 64, 128, 256, 512};
    if (!one_in(3)) return below(8);
    const int64_t edge = pick(kEdges);
    return edge + below(3) - 1;
  }

  int64_t integer(int64_t old) {
    switch (below(8)) {
      case 0:
        return static_cast<int64_t>(static_cast<uint64_t>(old) + below(5) - 2);
      case 1:
        return -1 - below(5);
      case 2:
        return -huge() - 1;
      case 3:
      case 4:
        return huge();
      default:
        return size();
    }
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr float kValues[] = {0,
                                 Limits::denorm_min(),
                                 1e-30F,
                                 1e-6F,
                                 0.01F,
                                 0.3F,
                                 0.5F,
                                 0.99F,
                                 1,
                                 1.5F,
                                 2,
                                 3,
                                 100,
                                 1e4F,
                                 3e9F,
                                 1e19F,
                                 1e30F,
                                 Limits::max(),
                                 Limits::infinity(),
                                 Limits::quiet_NaN()};
    const float value = pick(kValues);
    return one_in(3) ? -value : value;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace tenspeed::fuzz
