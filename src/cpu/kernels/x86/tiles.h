#pragma once

// AMX: eight registers of 16 rows by 64 bytes. Four hold sums, and two each the left and the right factors, whose rows
// are those of a packed panel. It is assembly, as GCC's intrinsics do not say that they touch memory.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::avx512 {

constexpr int64_t kSide = 16;
constexpr int64_t kTileRowBytes = 64;
constexpr int64_t kPanelRowBytes = kPanelWidth * sizeof(float);

/// Sets the tiles up, and gives them back afterwards, so that a switch of threads need not save them.
class TilesInUse {
 public:
  TilesInUse() {
    alignas(64) static constexpr uint8_t kShapes[64] = {
        1,  0, 0,  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 64, 0, 64, 0, 64, 0,  64, 0,  64, 0,  64, 0,
        64, 0, 64, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,  0, 0,  0, 16, 16, 16, 16, 16, 16, 16, 16};
    asm volatile("ldtilecfg %0" ::"m"(kShapes));
  }
  TilesInUse(const TilesInUse&) = delete;
  TilesInUse& operator=(const TilesInUse&) = delete;
  ~TilesInUse() { asm volatile("tilerelease"); }
};

template <int kTile>
HWY_INLINE void load_tile(const void* from, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kTile) : "memory");
}

enum class Factors : uint8_t { Bytes, Bfloats };

/// Up to 32 rows by 32 columns of sums.
template <Factors kFactors, bool kIsTall, bool kIsWide>
struct TileSums {
  HWY_INLINE TileSums() { asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3"); }

  /// 64 bytes of 16 upper and 16 lower rows, by 16 rows of a panel.
  HWY_INLINE void add(const void* upper, const void* lower, int64_t pitch, const char* weights) const {
    load_tile<4>(upper, pitch);
    load_tile<6>(weights, kPanelRowBytes);
    multiply<0, 4, 6>();
    if constexpr (kIsWide) {
      load_tile<7>(weights + kTileRowBytes, kPanelRowBytes);
      multiply<1, 4, 7>();
    }
    if constexpr (kIsTall) {
      load_tile<5>(lower, pitch);
      multiply<2, 5, 6>();
      if constexpr (kIsWide) multiply<3, 5, 7>();
    }
  }

  HWY_INLINE void store(float* upper, float* lower, int64_t pitch) const {
    store_tile<0>(upper, pitch);
    if constexpr (kIsWide) store_tile<1>(upper + kSide, pitch);
    if constexpr (kIsTall) store_tile<2>(lower, pitch);
    if constexpr (kIsTall && kIsWide) store_tile<3>(lower + kSide, pitch);
  }

 private:
  template <int kSums, int kLeft, int kRight>
  static HWY_INLINE void multiply() {
    if constexpr (kFactors == Factors::Bytes) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kLeft), "i"(kRight));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kLeft), "i"(kRight));
    }
  }

  template <int kTile>
  static HWY_INLINE void store_tile(float* to, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(pitch * sizeof(float)), "i"(kTile) : "memory");
  }
};

/// Calls `work(sums)` with zeroed sums that cover that many rows and columns, or 32 of each.
template <Factors kFactors, class Work>
HWY_INLINE void with_sums(int64_t rows, int64_t columns, const Work& work) {
  if (rows > kSide) {
    columns > kSide ? work(TileSums<kFactors, true, true>()) : work(TileSums<kFactors, true, false>());
  } else {
    columns > kSide ? work(TileSums<kFactors, false, true>()) : work(TileSums<kFactors, false, false>());
  }
}

/// Fetches memory into L2 in equal shares, so that the wait hides behind the arithmetic.
class Prefetcher {
 public:
  HWY_INLINE Prefetcher(const void* first, int64_t bytes, int64_t shares)
      : next_(static_cast<const char*>(first)),
        end_(first != nullptr ? next_ + bytes : next_),
        lines_((bytes / kTileRowBytes + shares) / larger(shares, 1)) {}

  HWY_INLINE void advance() {
    for (int64_t line = 0; line < lines_ && next_ < end_; ++line, next_ += kTileRowBytes)
      __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char* next_;
  const char* end_;
  int64_t lines_;
};

}  // namespace tenspeed::cpu::avx512
