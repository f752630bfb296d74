// Kernels that reduce along a dense row.

#include "cpu/kernels/vector_math.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Combines `term(position, access)` over the batches of a run, lane by lane.
template <class Term, class Combine>
HWY_INLINE Vector combine_lanes(int64_t count, float identity, const Term& term, const Combine& combine) {
  Batch<kBatch> totals = identity;
  for_each_batch(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const auto terms = access.or_else(term(i, access), identity);
    TENSPEED_UNROLL
    for (size_t v = 0; v < sizeof terms.at / sizeof(Vector); ++v) totals.at[v] = combine(totals.at[v], terms.at[v]);
  });
  static_assert(kBatch == 4);
  return combine(combine(totals.at[0], totals.at[1]), combine(totals.at[2], totals.at[3]));
}

template <class Term>
HWY_INLINE float sum_of(int64_t count, const Term& term) {
  // Short blocks keep the rounding of a long row small.
  constexpr int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < count; start += kBlock) {
    total += lane_sum(combine_lanes(
        smaller(kBlock, count - start), 0,
        [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { return term(start + i, access); },
        [](Vector a, Vector b) TENSPEED_INLINE_LAMBDA { return a + b; }));
  }
  return static_cast<float>(total);
}

void scale_or_fill(const SoftmaxRows& rows, const float* x, const uint8_t* keep, float* y) {
  const Vector scale = splat(rows.scale);
  const Vector fill = splat(rows.fill);
  const auto dropped = hn::Set(kInts, rows.invert_keep ? 1 : 0);
  int64_t i = 0;
  for (; i + kLanes <= rows.columns; i += kLanes) {
    const auto flags = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint8_t, decltype(kInts)>(), keep + i));
    store(hn::IfThenElse(hn::RebindMask(kFloats, flags == dropped), fill, load(x + i) * scale), y + i);
  }
  for (; i < rows.columns; ++i) y[i] = (keep[i] != 0) == rows.invert_keep ? rows.fill : x[i] * rows.scale;
}

}  // namespace

float sum(const float* x, int64_t count) {
  return sum_of(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { return access.load(x + i); });
}

float largest(const float* x, int64_t count) {
  const Vector lanes = combine_lanes(
      count, -kInfinity, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { return access.load(x + i); },
      [](Vector a, Vector b) TENSPEED_INLINE_LAMBDA { return maximum(a, b); });
  return hn::AllFalse(kFloats, hn::IsNaN(lanes)) ? lane_max(lanes) : __builtin_nanf("");
}

float sum_of_squares(const float* x, int64_t count, float centre) {
  return sum_of(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const auto distance = access.load(x + i) - centre;
    return distance * distance;
  });
}

void softmax(const SoftmaxRows& given) {
  const SoftmaxRows rows = given;  // a copy, which the stores cannot alias
  const float scale = rows.keep != nullptr ? 1 : rows.scale;
  // Each pass goes over a few rows, so that one row's work overlaps the wait for another's reduction.
  constexpr int64_t kGroup = 4;
  float per_row[kGroup];
  for (int64_t first = 0; first < rows.rows; first += kGroup) {
    const int64_t count = smaller(kGroup, rows.rows - first);
    for (int64_t r = 0; r < count; ++r) {
      const float* x = rows.input + (first + r) * rows.input_pitch;
      const float* mask = rows.mask != nullptr ? rows.mask + (first + r) * rows.mask_pitch : nullptr;
      float* y = rows.output + (first + r) * rows.output_pitch;
      if (rows.keep != nullptr) {
        scale_or_fill(rows, x, rows.keep + (first + r) * rows.keep_pitch, y);
        x = y;
      }
      const auto score = [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
        auto value = access.load(x + i) * scale;
        if (mask != nullptr) value = value + access.load(mask + i);
        access.store(value, y + i);
        return value;
      };
      const Vector top = combine_lanes(rows.columns, -kInfinity, score,
                                       [](Vector a, Vector b) TENSPEED_INLINE_LAMBDA { return hn::Max(a, b); });
      per_row[r] = lane_max(top);
    }
    for (int64_t r = 0; r < count; ++r) {
      float* y = rows.output + (first + r) * rows.output_pitch;
      const float top = rows.hidden_to_zero && per_row[r] == -kInfinity ? 0 : per_row[r];
      per_row[r] = sum_of(rows.columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
        const auto power = exp_of_negative(access.load(y + i) - top);
        access.store(power, y + i);
        return power;
      });
    }
    for (int64_t r = 0; r < count; ++r) {
      float* y = rows.output + (first + r) * rows.output_pitch;
      const float factor = per_row[r] < 0.5F ? 0 : 1 / per_row[r];  // only a hidden row lacks a term of 1
      if (rows.nan_to_zero && __builtin_isnan(per_row[r]) != 0) {
        __builtin_memset(y, 0, rows.columns * sizeof(float));
        continue;
      }
      for_each_batch(rows.columns, [&](int64_t i, auto access)
                                       TENSPEED_INLINE_LAMBDA { access.store(access.load(y + i) * factor, y + i); });
    }
  }
}

void log_softmax(const float* x, float* y, int64_t count) {
  const float top = largest(x, count);
  // The terms of 1 are summed apart, so that a probability near 1 keeps its digits.
  const float below = sum_of(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const auto distance = access.load(x + i) - top;
    return if_less(distance, 0, exp_of_negative(distance), 0);
  });
  const float ties = sum_of(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const auto distance = access.load(x + i) - top;
    return if_less(distance, 0, 0, distance + 1);
  });
  const float logarithm = __builtin_log1pf(ties - 1 + below);
  for_each_batch(count, [&](int64_t i, auto access)
                            TENSPEED_INLINE_LAMBDA { access.store(access.load(x + i) - top - logarithm, y + i); });
}

void normalize(const NormRows& given) {
  const NormRows rows = given;
  const auto count = static_cast<float>(rows.columns);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float* x = rows.input + row * rows.input_pitch;
    float* y = rows.output + row * rows.output_pitch;
    // The mean is kept as an offset from the first element, which stays exact where the values are large and close.
    const float origin = rows.subtract_mean ? x[0] : 0;
    float offset = 0;
    const auto deviation = [&](int64_t i, auto access)
                               TENSPEED_INLINE_LAMBDA { return access.load(x + i) - origin - offset; };
    if (rows.subtract_mean) offset = sum_of(rows.columns, deviation) / count;
    const float squares = sum_of(rows.columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      const auto d = deviation(i, access);
      return d * d;
    });
    const float factor = 1 / hn::GetLane(hn::Sqrt(splat(squares / count + rows.epsilon)));
    for_each_batch(rows.columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      auto value = deviation(i, access) * factor;
      if (rows.scale != nullptr) value = value * access.load(rows.scale + i);
      if (rows.bias != nullptr) value = value + access.load(rows.bias + i);
      access.store(value, y + i);
    });
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
