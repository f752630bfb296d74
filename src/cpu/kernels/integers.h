#pragma once

// Vectors of 32-bit integers, and the members of QuantizedKernels for the instruction set being compiled.

#include "cpu/kernels/quantized_kernels.h"
#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

Like<decltype(QuantizedKernels::sum_products)> sum_products;
Like<decltype(QuantizedKernels::arrange_rows)> arrange_rows;
Like<decltype(QuantizedKernels::limit_segments)> limit_segments;
Like<decltype(QuantizedKernels::sum_rows)> sum_rows;
Like<decltype(QuantizedKernels::scale_columns)> scale_columns;
Like<decltype(QuantizedKernels::requantize)> requantize;
Like<decltype(QuantizedKernels::quantize)> quantize;
Like<decltype(QuantizedKernels::dequantize)> dequantize;
Like<decltype(QuantizedKernels::find_range)> find_range;
Like<decltype(QuantizedKernels::look_up)> look_up;
Like<decltype(QuantizedKernels::copy_bytes)> copy_bytes;
Like<decltype(QuantizedKernels::byte_patch_max)> byte_patch_max;
Like<decltype(QuantizedKernels::byte_patch_sum)> byte_patch_sum;
Like<decltype(QuantizedKernels::expand_panel)> expand_panel;
Like<decltype(QuantizedKernels::multiply_compact)> multiply_compact;
Like<decltype(QuantizedKernels::quantize_spans)> quantize_spans;
Like<decltype(QuantizedKernels::multiply_spans)> multiply_spans;

// A reduced build for float models leaves out the large kernels, which nothing in it calls.
#ifdef TENSPEED_WITHOUT_BYTE_PRODUCTS
constexpr bool kHasByteProducts = false;
#else
constexpr bool kHasByteProducts = true;
#endif

#if HWY_TARGET == HWY_AVX2 && !defined(__AVXVNNI__)
#define TENSPEED_IN_SEGMENTS 1
#else
#define TENSPEED_IN_SEGMENTS 0
#endif

using Integers = hn::Vec<decltype(kInts)>;
constexpr hn::RebindToUnsigned<decltype(kInts)> kWords;
constexpr hn::Rebind<uint8_t, decltype(kInts)> kLaneBytes;

// A tile of spans has two sums for each vector of results, one of integers and one of floats.
#ifdef TENSPEED_BYTE_FACTORS
constexpr int64_t kWordFactors = TENSPEED_BYTE_FACTORS;
constexpr int kSpanTileRows = 8;
#else
// Plain NEON's products of bytes cannot be summed in 16 bits, and WebAssembly has none, so their factors are widened.
constexpr int64_t kWordFactors = HWY_TARGET == HWY_NEON || HWY_ARCH_WASM ? 2 : 4;
constexpr int kSpanTileRows = kLanes == 16 ? 6 : 4;
#endif

HWY_INLINE Integers splat_integer(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Integers load_words(const void* from) { return hn::LoadU(kInts, static_cast<const int32_t*>(from)); }
HWY_INLINE Vector to_floats(Integers v) { return hn::ConvertTo(kFloats, v); }

template <class T>
HWY_INLINE T read(const uint8_t* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

/// Adding it to a number below 2^22 rounds that to the nearest integer, ties to even, and leaves it in the low bits.
constexpr float kRounder = 12582912.0F;
HWY_INLINE Integers rounded_in_low_bits(Vector x) { return hn::BitCast(kInts, x + splat(kRounder)); }

/// An unsigned byte for each lane.
HWY_INLINE Integers load_bytes(Whole /*access*/, const uint8_t* from) {
  return hn::PromoteTo(kInts, hn::LoadU(kLaneBytes, from));
}
HWY_INLINE Integers load_bytes(Partial access, const uint8_t* from) {
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kLaneBytes, access.count), kLaneBytes, from));
#else
  uint8_t lanes[kLanes] = {};
  for (int64_t i = 0; i < access.count && i < kLanes; ++i) lanes[i] = from[i];
  return load_bytes(Whole{}, lanes);
#endif
}

/// The low byte of each lane.
HWY_INLINE void store_bytes(Whole /*access*/, Integers v, uint8_t* to) {
#if HWY_TARGET == HWY_AVX3
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
#else
  hn::StoreU(hn::TruncateTo(kLaneBytes, hn::BitCast(kWords, v)), kLaneBytes, to);
#endif
}
HWY_INLINE void store_bytes(Partial access, Integers v, uint8_t* to) {
#if HWY_TARGET == HWY_AVX3
  _mm_mask_storeu_epi8(to, hn::FirstN(kLaneBytes, access.count).raw, _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw));
#else
  uint8_t lanes[kLanes];
  store_bytes(Whole{}, v, lanes);
  for (int64_t i = 0; i < access.count && i < kLanes; ++i) to[i] = lanes[i];
#endif
}

/// Adds to each lane the four products of its bytes in the two factors.
HWY_INLINE void add_byte_products(Integers& sum, Integers unsigned_bytes, Integers signed_bytes) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif defined(__AVXVNNI__)
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#elif HWY_TARGET == HWY_AVX2
  // Neither half of the unsigned bytes can saturate a pair of products.
  const auto products = [&](int8_t half) TENSPEED_INLINE_LAMBDA {
    const __m256i pairs = _mm256_maddubs_epi16(unsigned_bytes.raw & _mm256_set1_epi8(half), signed_bytes.raw);
    return Integers{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))};
  };
  sum += products(0x7F) + products(-0x80);
#elif HWY_TARGET == HWY_NEON
  const uint8x16_t a = vreinterpretq_u8_s32(unsigned_bytes.raw);
  const int8x16_t b = vreinterpretq_s8_s32(signed_bytes.raw);
  const int16x8_t low = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(a))) * vmovl_s8(vget_low_s8(b));
  const int16x8_t high = vreinterpretq_s16_u16(vmovl_high_u8(a)) * vmovl_high_s8(b);
  sum.raw += vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
#elif HWY_ARCH_WASM
  const v128_t even_signed = wasm_i16x8_shr(wasm_i16x8_shl(signed_bytes.raw, 8), 8);
  sum += Integers{wasm_i32x4_dot_i16x8(unsigned_bytes.raw & wasm_i16x8_splat(0xFF), even_signed)} +
         Integers{wasm_i32x4_dot_i16x8(wasm_u16x8_shr(unsigned_bytes.raw, 8), wasm_i16x8_shr(signed_bytes.raw, 8))};
#else
  TENSPEED_UNROLL
  for (int shift = 0; shift < 32; shift += 8) {
    sum += (hn::ShiftRightSame(unsigned_bytes, shift) & splat_integer(0xFF)) *
           hn::ShiftRight<24>(hn::ShiftLeftSame(signed_bytes, 24 - shift));
  }
#endif
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
