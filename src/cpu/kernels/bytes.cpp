// From bytes to bytes.

#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

template <int kSize>
struct Chunk {
  static constexpr int64_t kBytes = kSize;
  // Clang drops the alignment from a `using`.
  typedef uint8_t Type __attribute__((vector_size(kSize), aligned(1), may_alias));
};

/// Calls `use(chunk)` with the widest that fits a run of that many bytes.
template <int kSize =
              kLanes<4 ? 16 : 4 * kLanes, class Use> HWY_INLINE void with_widest_chunk(int64_t bytes, const Use& use) {
  if constexpr (kSize > 1) {
    if (bytes < kSize) return with_widest_chunk<kSize / 2>(bytes, use);
  }
  use(Chunk<kSize>{});
}

/// The last chunk overlaps the one before it.
template <class Body>
HWY_INLINE void for_each_chunk(int64_t bytes, int64_t size, const Body& body) {
  for (int64_t i = 0; i + size < bytes; i += size) body(i);
  body(bytes - size);
}

#if HWY_TARGET == HWY_AVX3
class Table {
 public:
  static constexpr int64_t kBytes = 64;

  HWY_INLINE explicit Table(const uint8_t* table) {
    TENSPEED_UNROLL
    for (int i = 0; i < 4; ++i) quarters_[i] = _mm512_loadu_si512(table + i * kBytes);
  }

  HWY_INLINE void apply(const uint8_t* from, uint8_t* to) const {
    _mm512_storeu_si512(to, of(_mm512_loadu_si512(from)));
  }
  HWY_INLINE void apply(const uint8_t* from, uint8_t* to, int64_t count) const {
    const __mmask64 mask = (uint64_t{1} << count) - 1;
    _mm512_mask_storeu_epi8(to, mask, of(_mm512_maskz_loadu_epi8(mask, from)));
  }

 private:
  HWY_INLINE __m512i of(__m512i bytes) const {
    const auto from_half = [&](int first) TENSPEED_INLINE_LAMBDA {
      __m512i result = bytes;
      asm("vpermi2b %2, %1, %0" : "+v"(result) : "v"(quarters_[first]), "v"(quarters_[first + 1]));
      return result;
    };
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), from_half(0), from_half(2));
  }

  __m512i quarters_[4];
};
#else
class Table {
 public:
  static constexpr int64_t kBytes = 32;

  HWY_INLINE explicit Table(const uint8_t* table) : table_(table) {}

  HWY_INLINE void apply(const uint8_t* from, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX2
    // A shuffle takes 16 entries, and gives zero where the top bit is set. So the two halves of the table are or-ed.
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    const __m256i flipped = bytes ^ _mm256_set1_epi8(-0x80);
    const auto sixteen = [&](int i) TENSPEED_INLINE_LAMBDA {
      return _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table_) + i));
    };
    __m256i found[8];
    TENSPEED_UNROLL
    for (int i = 0; i < 8; ++i) {
      found[i] = _mm256_shuffle_epi8(sixteen(i), bytes) | _mm256_shuffle_epi8(sixteen(i + 8), flipped);
    }
    TENSPEED_UNROLL
    for (int bit = 4, count = 4; count > 0; ++bit, count /= 2) {
      const __m256i chooses_odd = _mm256_slli_epi16(bytes, 7 - bit);
      TENSPEED_UNROLL
      for (int i = 0; i < count; ++i) found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1], chooses_odd);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), found[0]);
#elif HWY_TARGET == HWY_NEON
    // A look-up takes 64 entries, and leaves the lanes alone whose index is beyond them.
    uint8x16x2_t indices = vld1q_u8_x2(from);
    uint8x16x2_t found = indices;
    TENSPEED_UNROLL
    for (int first = 0; first < 256; first += 64) {
      const uint8x16x4_t quarter = vld1q_u8_x4(table_ + first);
      TENSPEED_UNROLL
      for (int i = 0; i < 2; ++i) {
        found.val[i] = vqtbx4q_u8(found.val[i], quarter, indices.val[i]);
        indices.val[i] -= vdupq_n_u8(64);
      }
    }
    vst1q_u8_x2(to, found);
#else
    apply(from, to, kBytes);
#endif
  }
  HWY_INLINE void apply(const uint8_t* from, uint8_t* to, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) to[i] = table_[from[i]];
  }

 private:
  const uint8_t* table_;
};
#endif

}  // namespace

void look_up(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
             const uint8_t* table) {
  if (source.pitch == columns && target.pitch == columns) {
    columns *= rows;
    rows = 1;
  }
  const Table entries(table);
  for (int64_t row = 0; row < rows; ++row, source.first += source.pitch, target.first += target.pitch) {
    int64_t i = 0;
    for (; i + Table::kBytes <= columns; i += Table::kBytes) entries.apply(source.first + i, target.first + i);
    if (i < columns) entries.apply(source.first + i, target.first + i, columns - i);
  }
}

void copy_bytes(RowsOf<const uint8_t> source, int64_t source_step, RowsOf<uint8_t> target, int64_t target_step,
                int64_t rows, int64_t columns, uint8_t flip) {
  if (source_step == 1 && target_step == 1 && columns > 0) {
    return with_widest_chunk(columns, [&](auto chunk) TENSPEED_INLINE_LAMBDA {
      using Bytes = typename decltype(chunk)::Type;
      for (int64_t row = 0; row < rows; ++row, source.first += source.pitch, target.first += target.pitch) {
        for_each_chunk(columns, chunk.kBytes, [&](int64_t i) TENSPEED_INLINE_LAMBDA {
          Bytes bytes;
          __builtin_memcpy(&bytes, source.first + i, sizeof bytes);
          bytes ^= flip;
          __builtin_memcpy(target.first + i, &bytes, sizeof bytes);
        });
      }
    });
  }
#if HWY_TARGET != HWY_SCALAR
  // Three planes to pixels, as at the start of most vision models.
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int64_t kCount = hn::MaxLanes(kBytes);
  if (columns == 3 && source.pitch == 1 && target.pitch == 3 && target_step == 1 && flip == 0) {
    for (; rows >= kCount; rows -= kCount, source.first += kCount, target.first += 3 * kCount) {
      hn::StoreInterleaved3(hn::LoadU(kBytes, source.first), hn::LoadU(kBytes, source.first + source_step),
                            hn::LoadU(kBytes, source.first + 2 * source_step), kBytes, target.first);
    }
  }
#endif
  const bool goes_down = columns < 8 && rows > columns;
  const int64_t from_step = goes_down ? source.pitch : source_step;
  const int64_t to_step = goes_down ? target.pitch : target_step;
  for (int64_t line = 0; line < (goes_down ? columns : rows); ++line) {
    const uint8_t* from = source.first + line * (goes_down ? source_step : source.pitch);
    uint8_t* to = target.first + line * (goes_down ? target_step : target.pitch);
    for (int64_t i = 0; i < (goes_down ? rows : columns); ++i) to[i * to_step] = from[i * from_step] ^ flip;
  }
}

void byte_patch_max(const BytePatch& given, uint8_t* output) {
  const BytePatch patch = given;  // a copy, which the stores cannot alias
  const uint8_t flip = patch.is_signed ? 0x80 : 0;
  with_widest_chunk(patch.channels, [&](auto chunk) TENSPEED_INLINE_LAMBDA {
    using Bytes = typename decltype(chunk)::Type;
    for_each_chunk(patch.channels, chunk.kBytes, [&](int64_t i) TENSPEED_INLINE_LAMBDA {
      Bytes largest = {};
      for (int64_t y = 0; y < patch.rows; ++y) {
        for (int64_t x = 0; x < patch.columns; ++x) {
          Bytes bytes;
          __builtin_memcpy(&bytes, patch.first + y * patch.row_step + x * patch.column_step + i, sizeof bytes);
          bytes ^= flip;
          largest = bytes > largest ? bytes : largest;
        }
      }
      largest ^= flip;
      __builtin_memcpy(output + i, &largest, sizeof largest);
    });
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
