#pragma once

// What the Arm tiles share. Their products are written as assembly, which keeps them in program order: a tile fills
// all 32 registers, and a compiler that is free to reorder it spills.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

/// A register, whatever it holds.
using Bits = uint32x4_t;
constexpr int64_t kVectorBytes = 16;

/// Calls `body.operator()<i>()` for each `i` below the count. A lane's number must be a constant.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (kCount > 0) {
    unrolled<kCount - 1>(body);
    body.template operator()<kCount - 1>();
  }
}

template <class To, class From>
HWY_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

HWY_INLINE Bits load_bits(const void* from, int64_t vector = 0) {
  return as<Bits>(vld1q_u8(static_cast<const uint8_t*>(from) + vector * kVectorBytes));
}

/// Four bytes, in the first lane.
HWY_INLINE Bits load_first_lane(const void* from) {
  Bits bits;
  asm("ldr %s0, %1" : "=w"(bits) : "Q"(*static_cast<const char(*)[4]>(from)));
  return bits;
}

/// Eight bytes, in the lower half.
HWY_INLINE Bits load_lower_half(const void* from) {
  Bits bits;
  asm("ldr %d0, %1" : "=w"(bits) : "m"(*static_cast<const char(*)[8]>(from)));
  return bits;
}

/// Calls `use.operator()<i>(load(i))` for each `i`. Each is loaded one turn early, for cores that execute in order.
template <int kCount, class Load, class Use>
HWY_INLINE void for_each_loaded(const Load& load_one, const Use& use) {
  Bits next = load_one(0);
  unrolled<kCount>([&]<int i>() TENSPEED_INLINE_LAMBDA {
    const Bits current = next;
    if constexpr (i + 1 < kCount) next = load_one(i + 1);
    use.template operator()<i>(current);
  });
}

/// Adds `kSteps` outer products: of lane `k` of each row of `a`, and row `k` of the weights, which are `kPitch` vectors
/// apart. 6 x 4 sums, 6 rows and 2 vectors of weights fill the 32 registers.
template <class Instruction, int kSteps, int kPitch, class Sum, int kRows, int kVectors>
HWY_INLINE void add_by_lanes(Sum (&sums)[kRows][kVectors], const Bits (&a)[kRows], const void* weights) {
  for_each_loaded<kSteps * kVectors>(
      [&](int i) TENSPEED_INLINE_LAMBDA { return load_bits(weights, i / kVectors * kPitch + i % kVectors); },
      [&]<int i>(Bits w) TENSPEED_INLINE_LAMBDA {
        TENSPEED_UNROLL
        for (int r = 0; r < kRows; ++r) Instruction::template add<i / kVectors>(sums[r][i % kVectors].raw, w, a[r]);
      });
}

struct FloatByLane {
  template <int kLane>
  static HWY_INLINE void add(float32x4_t& sum, Bits weights, Bits a) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(weights), "w"(a), "i"(kLane));
  }
};

/// Four products of signed bytes for each sum.
struct BytesByLane {
  template <int kLane>
  static HWY_INLINE void add(int32x4_t& sum, Bits weights, Bits a) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(weights), "w"(a), "i"(kLane));
  }
};

/// A 2 x 2 block of sums, from two runs of eight unsigned bytes and two of signed ones.
struct ByteMatrices {
  template <class Sums>
  static HWY_INLINE void add(Sums& sums, Bits unsigned_runs, Bits signed_runs) {
    asm volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(unsigned_runs), "w"(signed_runs));
  }
};

/// A tile as the matrix instructions hold it: each register has two columns of one row, and then those of the next.
template <int kRows, int kVectors>
class PairedSums {
 public:
  static constexpr int kPairs = (kRows + 1) / 2;

  template <class Sum>
  HWY_INLINE explicit PairedSums(const Sum (&rows)[kRows][kVectors]) {
    unrolled<kPairs * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
      constexpr int kUpper = i / kVectors * 2;
      const auto upper = as<uint64x2_t>(rows[kUpper][i % kVectors].raw);
      const auto lower = as<uint64x2_t>(rows[kUpper + 1 < kRows ? kUpper + 1 : kUpper][i % kVectors].raw);
      at_[i / kVectors][i % kVectors * 2] = as<Bits>(vzip1q_u64(upper, lower));
      at_[i / kVectors][i % kVectors * 2 + 1] = as<Bits>(vzip2q_u64(upper, lower));
    });
  }

  /// Each of `a` has eight bytes of two rows, and the weights have eight of each column in turn.
  template <class Instruction>
  HWY_INLINE void add(const Bits (&a)[kPairs], const void* weights) {
    for_each_loaded<2 * kVectors>([&](int i) TENSPEED_INLINE_LAMBDA { return load_bits(weights, i); },
                                  [&]<int i>(Bits w) TENSPEED_INLINE_LAMBDA {
                                    TENSPEED_UNROLL
                                    for (int p = 0; p < kPairs; ++p) Instruction::add(at_[p][i], a[p], w);
                                  });
  }

  template <class Sum>
  HWY_INLINE void to_rows(Sum (&rows)[kRows][kVectors]) const {
    unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
      constexpr int kRow = i / kVectors;
      const auto left = as<uint64x2_t>(at_[kRow / 2][i % kVectors * 2]);
      const auto right = as<uint64x2_t>(at_[kRow / 2][i % kVectors * 2 + 1]);
      rows[kRow][i % kVectors].raw =
          as<decltype(Sum::raw)>(kRow % 2 == 0 ? vzip1q_u64(left, right) : vzip2q_u64(left, right));
    });
  }

 private:
  Bits at_[kPairs][2 * kVectors];
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
