// The products of Winograd's F(4, 3), from weights that are transformed on the way. The points are those of
// `winograd.cpp`. The factors of the weights' transform are left to the end.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

constexpr int kSide = 6;
constexpr int kTiles = CompactWinograd::kTileGroup;
constexpr int64_t kDepth = CompactWinograd::kDepthBlock;
constexpr float kPlaces[kSide - 1] = {0, 1, -1, 2, -2};
constexpr float kFactors[kSide] = {1.0F / 4, -1.0F / 6, -1.0F / 6, 1.0F / 24, 1.0F / 24, 1};

struct Stream {
  const char* address;
  int64_t step;
};

/// Adds to one row of points, for a group of tiles. `down(taps)` transforms a column of the taps for that row.
template <class Down>
HWY_INLINE void add_products(const float* taps, const float* inputs, int64_t depth, float* products, Stream& ahead,
                             const Down& down) {
  Vector sums[kSide][kTiles];
  const auto for_each_sum = [&](const auto& visit) TENSPEED_INLINE_LAMBDA {
    TENSPEED_UNROLL
    for (int point = 0; point < kSide; ++point) {
      TENSPEED_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) visit(sums[point][tile], (tile * kSide * kSide + point) * kLanes);
    }
  };
  for_each_sum([&](Vector& sum, int64_t place) TENSPEED_INLINE_LAMBDA { sum = load(products + place); });
  for (const float* end = inputs + depth; inputs != end; ++inputs, taps += 9 * kLanes) {
    TENSPEED_KEEP_RUNNING(inputs);
    __builtin_prefetch(ahead.address, 0, 2);
    __builtin_prefetch(ahead.address + 64, 0, 2);
    ahead.address += ahead.step;
    const auto add = [&](int point, Vector weights) TENSPEED_INLINE_LAMBDA {
      TENSPEED_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        accumulate(sums[point][tile], weights, splat(inputs[(tile * kSide * kSide + point) * kDepth]));
      }
    };
    const Vector first = down(taps);
    const Vector last = down(taps + 2 * kLanes);
    add(0, first);
    add(5, last);
    const Vector middle = down(taps + kLanes);
    const Vector at_one = first + last;
    const Vector at_two = hn::MulAdd(last, splat(4), first);
    add(1, at_one + middle);
    add(2, at_one - middle);
    add(3, hn::MulAdd(middle, splat(2), at_two));
    add(4, hn::NegMulAdd(middle, splat(2), at_two));
  }
  for_each_sum([&](Vector& sum, int64_t place) TENSPEED_INLINE_LAMBDA { store(sum, products + place); });
}

HWY_INLINE void add_products(int row, const float* taps, const float* inputs, int64_t depth, float* products,
                             Stream& ahead) {
  if (row == 0 || row == kSide - 1) {
    return add_products(taps + (row == 0 ? 0 : 6 * kLanes), inputs, depth, products, ahead, load);
  }
  add_products(
      taps, inputs, depth, products, ahead, [x = splat(kPlaces[row])](const float* column) TENSPEED_INLINE_LAMBDA {
        return hn::MulAdd(hn::MulAdd(load(column + 6 * kLanes), x, load(column + 3 * kLanes)), x, load(column));
      });
}

}  // namespace

void compact_winograd(const CompactWinograd& given) {
  const CompactWinograd block = given;  // a copy, which the stores cannot alias
  const int64_t points = block.tiles * kSide * kSide;
  __builtin_memset(block.products, 0, points * kLanes * sizeof(float));
  // All passes over one block of taps share the fetching of the next.
  Stream ahead{nullptr, 9 * kLanes * static_cast<int64_t>(sizeof(float)) * kSide * kTiles / points};
  for (int64_t first = 0; first < block.channels; first += kDepth) {
    const int64_t depth = smaller(kDepth, block.channels - first);
    const float* taps = block.taps + first * 9 * kLanes;
    ahead.address = reinterpret_cast<const char*>(taps + depth * 9 * kLanes);
    for (int64_t place = 0; place < points; place += kTiles * kSide * kSide) {
      for (int row = 0; row < kSide; ++row) {
        add_products(row, taps, block.inputs + first * points + (place + row * kSide) * kDepth, depth,
                     block.products + (place + row * kSide) * kLanes, ahead);
      }
    }
  }
  for (int point = 0; point < kSide * kSide; ++point) {
    const Vector factor = splat(kFactors[point / kSide] * kFactors[point % kSide]);
    for (int64_t place = point; place < points; place += kSide * kSide) {
      store(load(block.products + place * kLanes) * factor, block.products + place * kLanes);
    }
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
