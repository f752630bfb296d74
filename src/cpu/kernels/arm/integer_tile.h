#pragma once

// The inner loop of an IntegerBlock, with the best instructions of the set being compiled.

#include "cpu/kernels/arm/registers.h"
#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {

constexpr int64_t kWordBytes = kWordFactors == 8 ? 8 : 4;

#if TENSPEED_BYTE_FACTORS == 8

/// Adds the products of `words` words of each row. Calls `prefetch()` once for each.
template <int kRows, int kVectors, class Prefetch>
HWY_INLINE void add_words(Integers (&sums)[kRows][kVectors], RowsOf<const uint8_t> a, const int8_t* b, int64_t words,
                          const Prefetch& prefetch) {
  PairedSums<kRows, kVectors> paired(sums);
  constexpr int kPairs = paired.kPairs;
  const auto add_in_groups = [&]<int kWords>() TENSPEED_INLINE_LAMBDA {
    for (; words >= kWords; words -= kWords, a.first += kWords * kWordBytes) {
      const auto load_row = [&](int64_t r) TENSPEED_INLINE_LAMBDA {
        const uint8_t* from = a.first + smaller(r, kRows - 1) * a.pitch;
        return kWords == 1 ? load_lower_half(from) : load_bits(from);
      };
      Bits pairs[kWords][kPairs];
      TENSPEED_UNROLL
      for (int p = 0; p < kPairs; ++p) {
        const Bits upper = load_row(2 * p);
        const Bits lower = load_row(2 * p + 1);
        asm volatile("zip1 %0.2d, %1.2d, %2.2d" : "=w"(pairs[0][p]) : "w"(upper), "w"(lower));
        if constexpr (kWords == 2)
          asm volatile("zip2 %0.2d, %1.2d, %2.2d" : "=w"(pairs[1][p]) : "w"(upper), "w"(lower));
      }
      TENSPEED_UNROLL
      for (int i = 0; i < kWords; ++i, b += kPanelWidth * kWordFactors) {
        prefetch();
        paired.template add<ByteMatrices>(pairs[i], b);
      }
    }
  };
  add_in_groups.template operator()<2>();
  add_in_groups.template operator()<1>();
  paired.to_rows(sums);
}

#else
#if TENSPEED_BYTE_FACTORS == 4

/// No instruction here mixes signs, so the rows become signed: see `QuantizedKernels::input_shift`.
template <int kWords, int kRows, int kVectors>
HWY_INLINE void add_lanes(Integers (&sums)[kRows][kVectors], Bits (&a)[kRows], const int8_t* b) {
  // Made anew each time, as there is no register to keep it in.
  Bits sign_bits;
  asm volatile("movi %0.16b, 0x80" : "=w"(sign_bits));
  TENSPEED_UNROLL
  for (Bits& row : a) asm volatile("eor %0.16b, %0.16b, %1.16b" : "+w"(row) : "w"(sign_bits));
  add_by_lanes<BytesByLane, kWords, kTileVectors>(sums, a, b);
}

#else

/// Adds the products of eight 16-bit weights with one lane of each row, to vector `kFirst` and the next.
template <int kLane, int kFirst, int kRows, int kVectors>
HWY_INLINE void add_widened(Integers (&sums)[kRows][kVectors], const Bits (&a)[kRows], Bits weights) {
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(sums[r][kFirst].raw) : "w"(weights), "x"(a[r]), "i"(kLane));
    if constexpr (kFirst + 1 < kVectors) {
      asm volatile("smlal2 %0.4s, %1.8h, %2.h[%3]"
                   : "+w"(sums[r][kFirst + 1].raw)
                   : "w"(weights), "x"(a[r]), "i"(kLane));
    }
  }
}

template <int kWords, int kRows, int kVectors>
HWY_INLINE void add_lanes(Integers (&sums)[kRows][kVectors], Bits (&a)[kRows], const int8_t* b) {
  constexpr int kLoads = (kVectors + 1) / 2;
  unrolled<kWords * kLoads>([&]<int i>() TENSPEED_INLINE_LAMBDA {
    constexpr int kWord = i / kLoads;
    // Each 16 bits have a column's two weights.
    Bits second = load_bits(b, 2 * kWord + i % kLoads);
    Bits first;
    asm volatile("shl %0.8h, %1.8h, 8\n\tsshr %1.8h, %1.8h, 8\n\tsshr %0.8h, %0.8h, 8" : "=&w"(first), "+w"(second));
    add_widened<2 * kWord + 1, i % kLoads * 2>(sums, a, second);
    add_widened<2 * kWord, i % kLoads * 2>(sums, a, first);
  });
}

#endif

/// Adds the products of `words` words of each row. Calls `prefetch()` once for each.
template <int kRows, int kVectors, class Prefetch>
HWY_INLINE void add_words(Integers (&sums)[kRows][kVectors], RowsOf<const uint8_t> a, const int8_t* b, int64_t words,
                          const Prefetch& prefetch) {
  const auto add_in_groups = [&]<int kWords>() TENSPEED_INLINE_LAMBDA {
    for (; words >= kWords; words -= kWords, a.first += kWords * kWordBytes, b += kWords * kPanelWidth * kWordFactors) {
      Bits rows[kRows];
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) {
        rows[r] = kWords == 1 ? load_first_lane(a.first + r * a.pitch) : load_bits(a.first + r * a.pitch);
      }
      TENSPEED_UNROLL
      for (int i = 0; i < kWords; ++i) prefetch();
      add_lanes<kWords>(sums, rows, b);
    }
  };
  add_in_groups.template operator()<4>();
  add_in_groups.template operator()<1>();
}

#endif

}  // namespace tenspeed::cpu::TENSPEED_ISA
