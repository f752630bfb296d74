// Products of rows that are quantised span by span with weights of 4 or 8 bits.

#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

constexpr int64_t kMostSpan = 32;
// About what arrives from memory while one request is under way.
constexpr int64_t kWordsAhead = 1024;

HWY_INLINE int64_t record_bytes(const Spans& spans) { return spans.length + kSpanTrailerBytes; }

HWY_INLINE uint8_t* first_record(const Spans& spans, int64_t row) {
  return spans.records +
         (row / kSpanTileRows * kSpanTileRows * spans.count + row % kSpanTileRows) * record_bytes(spans);
}

/// The sum of one span's products, for each lane.
template <int kBits>
struct SpanSum {
  Integers value;

  HWY_INLINE void begin(Integers start) { value = start; }
  HWY_INLINE void add(Integers weights, Integers a) { add_byte_products(value, weights, a); }
  HWY_INLINE Integers total(Integers /*start*/) const { return value; }
};

#if HWY_TARGET == HWY_AVX2 && !defined(__AVXVNNI__)
/// Half a span's products fit 16 bits: 16 x 15 x 127 is 30,480.
template <>
struct SpanSum<4> {
  __m256i halves;

  HWY_INLINE void begin(Integers /*start*/) { halves = _mm256_setzero_si256(); }
  HWY_INLINE void add(Integers weights, Integers a) {
    __m256i pairs;
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(halves), "=&x"(pairs)
                 : "x"(weights.raw), "x"(a.raw));
  }
  HWY_INLINE Integers total(Integers start) const {
    return start + Integers{_mm256_madd_epi16(halves, _mm256_set1_epi16(1))};
  }
};
#elif HWY_TARGET == HWY_NEON
/// Half a span's products fit 16 bits, as on AVX2.
template <>
struct SpanSum<4> {
  int16x8_t low;
  int16x8_t high;

  HWY_INLINE void begin(Integers /*start*/) { low = high = vdupq_n_s16(0); }
  HWY_INLINE void add(Integers weights, Integers a) {
    asm volatile("smlal %0.8h, %2.8b, %3.8b\n\tsmlal2 %1.8h, %2.16b, %3.16b"
                 : "+&w"(low), "+w"(high)
                 : "w"(weights.raw), "w"(a.raw));
  }
  HWY_INLINE Integers total(Integers start) const { return Integers(vpadalq_s16(start.raw, vpaddq_s16(low, high))); }
};
#elif defined(__wasm_relaxed_simd__)
/// This product is exact if one of its factors has at most seven bits.
template <>
HWY_INLINE void SpanSum<4>::add(Integers weights, Integers a) {
  value.raw = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(a.raw, weights.raw, value.raw);
}
#endif

template <int kBits, int kRows, int kVectors, int kLength, bool kHasZeros>
HWY_NOINLINE void multiply_tile(const uint8_t* a, int64_t span_count, const CompactPanel& panel, int64_t column,
                                RowsOf<float> c, int64_t columns) {
  constexpr int64_t kRecord = kLength + kSpanTrailerBytes;
  Vector sums[kRows][kVectors];
  SpanSum<kBits> products[kRows][kVectors];
  const auto for_each_sum = [&](const auto& visit) TENSPEED_INLINE_LAMBDA {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(r, v);
    }
  };
  const auto start = [&](int r) TENSPEED_INLINE_LAMBDA {
    return kHasZeros ? hn::Zero(kInts) : splat_integer(read<int32_t>(a + r * kRecord + kLength + 4));
  };
  for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA { sums[r][v] = zero(); });
  const uint32_t* words = static_cast<const uint32_t*>(panel.weights) + column;
  const float* all_scales = panel.scales + column;
  const float* all_zeros = kHasZeros ? panel.zeros + column : nullptr;
  const int block_shift = __builtin_ctzll(panel.block / kLength);
  for (int64_t span = 0; span < span_count; ++span, a += kSpanTileRows * kRecord) {
    for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA { products[r][v].begin(start(r)); });
    const auto add_products = [&](int64_t offset, const auto& bytes_of) TENSPEED_INLINE_LAMBDA {
      Integers weights[kVectors];
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = bytes_of(load_words(words + v * kLanes));
      for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA {
        products[r][v].add(weights[v], splat_integer(read<int32_t>(a + r * kRecord + offset)));
      });
    };
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < kLength; k += 32 / kBits, words += kPanelWidth) {
      TENSPEED_UNROLL
      for (int64_t i = 0; i < kVectors * kLanes; i += 16) __builtin_prefetch(words + kWordsAhead + i);
      if constexpr (kBits == 8) {
        add_products(k, [](Integers w) TENSPEED_INLINE_LAMBDA { return w; });
      } else {
        const Integers nibbles = splat_integer(0x0F0F0F0F);
        add_products(k, [&](Integers w) TENSPEED_INLINE_LAMBDA { return w & nibbles; });
        add_products(k + 4, [&](Integers w) TENSPEED_INLINE_LAMBDA { return hn::ShiftRight<4>(w) & nibbles; });
      }
    }
    const int64_t parameters = (span >> block_shift) * kPanelWidth;
    TENSPEED_UNROLL
    for (int64_t i = 0; i < kVectors * kLanes; i += 16) {
      __builtin_prefetch(all_scales + parameters + kWordsAhead / 4 + i);
    }
    for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA {
      const uint8_t* trailer = a + r * kRecord + kLength;
      Vector product = to_floats(products[r][v].total(start(r)));
      if constexpr (kHasZeros) {
        product = hn::NegMulAdd(load(all_zeros + parameters + v * kLanes), splat(read<float>(trailer + 4)), product);
      }
      accumulate(sums[r][v], product * splat(read<float>(trailer)), load(all_scales + parameters + v * kLanes));
    });
  }
  HWY_ALIGN float spilled[kRows * kVectors * kLanes];
  for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA { store(sums[r][v], spilled + (r * kVectors + v) * kLanes); });
  for (int r = 0; r < kRows; ++r) {
    for_each_vector(smaller(columns - column, kVectors * kLanes), [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      access.store(load(spilled + r * kVectors * kLanes + i), c.first + r * c.pitch + column + i);
    });
  }
}

/// The rows that fill no tile go in twos and ones, which take the whole panel at once.
template <int kBits, int kLength, bool kHasZeros>
void multiply_rows(const Spans& spans, const CompactPanel& panel, RowsOf<float> c, int64_t first_row, int64_t rows,
                   int64_t columns) {
  for (int64_t row = 0; row < rows;) {
    const uint8_t* a = first_record(spans, first_row + row);
    const RowsOf<float> target{c.first + row * c.pitch, c.pitch};
    const int64_t count = rows - row >= kSpanTileRows ? kSpanTileRows : smaller(rows - row, 2);
    const int64_t width = count == kSpanTileRows ? 2 * kLanes : kPanelWidth;
    const auto tile = count == 1   ? multiply_tile<kBits, 1, kTileVectors, kLength, kHasZeros>
                      : count == 2 ? multiply_tile<kBits, 2, kTileVectors, kLength, kHasZeros>
                                   : multiply_tile<kBits, kSpanTileRows, 2, kLength, kHasZeros>;
    for (int64_t column = 0; column < columns; column += width) tile(a, spans.count, panel, column, target, columns);
    row += count;
  }
}

template <int kBits, int kLength>
constexpr auto multiplier(bool has_zeros) {
  return has_zeros ? multiply_rows<kBits, kLength, true> : multiply_rows<kBits, kLength, false>;
}

template <int kLength>
HWY_INLINE void quantize_span(const float* x, const Spans& spans, uint8_t* record) {
  // As integers, the sizes of floats are in order, with NaN above all.
  Integers sizes = hn::Zero(kInts);
  for (int64_t i = 0; i < kLength; i += kLanes) sizes = hn::Max(sizes, hn::BitCast(kInts, hn::Abs(load(x + i))));
  const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, sizes)));
  // Below this, the factor would overflow.
  const Vector factor = splat(largest > 1e-36F ? 127 / largest : 0);
  Vector total = zero();
  for (int64_t i = 0; i < kLength; i += kLanes) {
    const Vector shifted = load(x + i) * factor + splat(kRounder);
    store_bytes(Whole{}, hn::BitCast(kInts, shifted), record + i);
    total += shifted - splat(kRounder);
  }
  // The low halves of a word's bytes are its even weights.
  typedef uint8_t Sixteen __attribute__((vector_size(16)));
  for (int64_t i = 0; i < kLength && spans.bits == 4; i += sizeof(Sixteen)) {
    auto bytes = read<Sixteen>(record + i);
    bytes = __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    __builtin_memcpy(record + i, &bytes, sizeof bytes);
  }
  const float scale = largest < kInfinity ? largest / 127 : __builtin_nanf("");
  const float sum = largest < kInfinity ? lane_sum(total) : 0;
  const int32_t start = -static_cast<int32_t>(sum) * (1 << (spans.bits - 1));
  __builtin_memcpy(record + kLength, &scale, 4);
  __builtin_memcpy(record + kLength + 4, spans.for_own_zeros ? static_cast<const void*>(&sum) : &start, 4);
}

}  // namespace

void quantize_spans(const float* x, int64_t depth, const Spans& given, int64_t row) {
  const Spans spans = given;  // a copy, which the stores cannot alias
  uint8_t* record = first_record(spans, row);
  for (int64_t k = 0; k < depth; k += spans.length, record += kSpanTileRows * record_bytes(spans)) {
    float padded[kMostSpan];
    const float* span = x + k;
    if (depth - k < spans.length) {
      for (int64_t i = 0; i < kMostSpan; ++i) padded[i] = k + i < depth ? x[k + i] : 0;
      span = padded;
    }
    spans.length == kMostSpan ? quantize_span<kMostSpan>(span, spans, record) : quantize_span<16>(span, spans, record);
  }
}

void multiply_spans(const Spans& spans, const CompactPanel& panel, RowsOf<float> c, int64_t first_row, int64_t rows,
                    int64_t columns) {
  const bool zeros = spans.for_own_zeros;
  const auto multiply = spans.length == kMostSpan
                            ? (panel.bits == 4 ? multiplier<4, kMostSpan>(zeros) : multiplier<8, kMostSpan>(zeros))
                            : (panel.bits == 4 ? multiplier<4, 16>(zeros) : multiplier<8, 16>(zeros));
  multiply(spans, panel, c, first_row, rows, columns);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
