// Products of floats with weights that are stored in fewer bits.

#include "cpu/kernels/integers.h"
#include "cpu/kernels/sums.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

// About what arrives from memory while one request is under way.
constexpr int64_t kBytesAhead = 4096;

HWY_INLINE void prefetch_ahead(const void* row, int64_t bytes) {
  TENSPEED_UNROLL
  for (int64_t i = 0; i < bytes; i += 64) __builtin_prefetch(static_cast<const char*>(row) + kBytesAhead + i);
}

HWY_INLINE Integers load_halves(const uint16_t* from) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint16_t, decltype(kInts)>(), from));
}

HWY_INLINE Vector load_float16(const uint16_t* from) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
  return hn::PromoteTo(
      kFloats, hn::LoadU(hn::Rebind<hwy::float16_t, decltype(kInts)>(), reinterpret_cast<const hwy::float16_t*>(from)));
#else
  // Highway's own conversion knows neither infinity nor NaN here.
  const Integers bits = load_halves(from);
  const Vector size = hn::BitCast(kFloats, hn::ShiftLeft<13>(bits & splat_integer(0x7FFF))) * splat(0x1p112F);
  const Vector sign = hn::BitCast(kFloats, hn::ShiftLeft<16>(bits & splat_integer(0x8000)));
  return hn::Or(hn::IfThenElse(size >= splat(65536), hn::Or(size, splat(kInfinity)), size), sign);
#endif
}

/// Calls `visit(k, v, weights)` for each vector of the rows from `first` to `end`.
template <class Visit>
HWY_INLINE void for_each_weight(const CompactPanel& panel, int64_t first, int64_t end, const Visit& visit) {
  const auto for_each_half = [&](const auto& convert) TENSPEED_INLINE_LAMBDA {
    const uint16_t* row = static_cast<const uint16_t*>(panel.weights) + first * kPanelWidth;
    for (int64_t k = first; k < end; ++k, row += kPanelWidth) {
      prefetch_ahead(row, 2 * kPanelWidth);
      TENSPEED_UNROLL
      for (int v = 0; v < kTileVectors; ++v) visit(k, v, convert(row + v * kLanes));
    }
  };
  if (panel.kind == CompactPanel::Kind::Float16) {
    return for_each_half([](const uint16_t* from) TENSPEED_INLINE_LAMBDA { return load_float16(from); });
  }
  if (panel.kind == CompactPanel::Kind::BFloat16) {
    return for_each_half([](const uint16_t* from) TENSPEED_INLINE_LAMBDA {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(load_halves(from)));
    });
  }
  const int bits = panel.bits;
  const int64_t fields = 32 / bits;
  const int block_shift = __builtin_ctzll(panel.block);
  const Integers mask = splat_integer((1 << bits) - 1);
  const Integers shift = splat_integer(bits);
  const uint32_t* row = static_cast<const uint32_t*>(panel.weights) + first / fields * kPanelWidth;
  for (int64_t k = first; k < end; row += kPanelWidth) {
    prefetch_ahead(row, 4 * kPanelWidth);
    const int64_t parameters = (k >> block_shift) * kPanelWidth;
    Integers words[kTileVectors];
    Vector scales[kTileVectors];
    Vector zeros[kTileVectors];
    TENSPEED_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      words[v] = load_words(row + v * kLanes);
      scales[v] = load(panel.scales + parameters + v * kLanes);
      zeros[v] = panel.zeros != nullptr ? load(panel.zeros + parameters + v * kLanes)
                                        : splat(static_cast<float>(1 << (bits - 1)));
    }
    for (const int64_t stop = smaller(k + fields, end); k < stop; ++k) {
      TENSPEED_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        visit(k, v, (to_floats(words[v] & mask) - zeros[v]) * scales[v]);
        words[v] = words[v] >> shift;
      }
    }
  }
}

template <int kRows>
void multiply_rows(RowsOf<const float> a, const CompactPanel panel, RowsOf<float> c, int64_t depth, int64_t columns) {
  Sums<kRows, kTileVectors> sums{};
  sums.apply([](Vector, int) TENSPEED_INLINE_LAMBDA { return zero(); });
  for_each_weight(panel, 0, depth, [&](int64_t k, int v, Vector weights) TENSPEED_INLINE_LAMBDA {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) sums.at[r][v] = hn::MulAdd(splat(a.first[r * a.pitch + k]), weights, sums.at[r][v]);
  });
  HWY_ALIGN float spilled[kRows * kPanelWidth];
  sums.store_to(spilled, kPanelWidth);
  copy(spilled, kPanelWidth, 1, c.first, c.pitch, 1, kRows, columns);
}

}  // namespace

void expand_panel(const CompactPanel& given, int64_t first, int64_t depth, float* target) {
  const CompactPanel panel = given;  // a copy, which the stores cannot alias
  for_each_weight(panel, first, first + depth, [&](int64_t k, int v, Vector weights) TENSPEED_INLINE_LAMBDA {
    store(weights, target + (k - first) * kPanelWidth + v * kLanes);
  });
}

void multiply_compact(RowsOf<const float> a, const CompactPanel& panel, RowsOf<float> c, int64_t rows, int64_t depth,
                      int64_t columns) {
  static_assert(kMostCompactRows == 3);
  (rows == 1 ? multiply_rows<1> : rows == 2 ? multiply_rows<2> : multiply_rows<3>)(a, panel, c, depth, columns);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
