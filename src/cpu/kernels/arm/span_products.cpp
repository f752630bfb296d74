// Products of rows that are quantised span by span with weights of 4 or 8 bits, by dot-product or matrix instructions.
//
// Two rows share a record. Each vector of it has eight bytes of the one and eight of the other; 16 weights of 4 bits
// meet the even factors in one vector and the odd ones in the next. The last has both scales, and both zero terms.

#include <type_traits>

#include "cpu/kernels/arm/registers.h"
#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

constexpr int64_t kMostSpan = 32;
// About what arrives from memory while one request is under way.
constexpr int64_t kWordsAhead = 1024;
constexpr bool kHasMatrices = kWordFactors == 8;

HWY_INLINE uint8_t* first_record(const Spans& spans, int64_t row) {
  const int64_t pair = row / kSpanTileRows * spans.count * (kSpanTileRows / 2) + row % kSpanTileRows / 2;
  return spans.records + pair * 2 * (spans.length + kSpanTrailerBytes);
}

/// 16 weights for each of four columns, as bytes.
template <int kBits>
struct Weights {
  Bits at[4];

  /// From `kBits / 2` vectors of words.
  HWY_INLINE explicit Weights(const Bits (&words)[kBits / 2]) {
    if constexpr (kBits == 8) {
      TENSPEED_UNROLL
      for (int i = 0; i < 4; ++i) at[i] = words[i];
    } else {
      TENSPEED_UNROLL
      for (int i = 0; i < 2; ++i) {
        at[i] = words[i] & vdupq_n_u32(0x0F0F0F0F);
        at[i + 2] = as<Bits>(vshrq_n_u8(as<uint8x16_t>(words[i]), 4));
      }
    }
  }
};

/// A register of sums has four columns of one row.
template <int kBits>
struct ByDotProducts {
  static constexpr int kRowsInRegister = 1;
  /// What is taken from the weights to make them signed.
  static constexpr float kShift = kBits == 8 ? 128 : 0;

  static HWY_INLINE Weights<kBits> unpack(Bits (&words)[kBits / 2]) {
    if constexpr (kBits == 8) {
      TENSPEED_UNROLL
      for (Bits& word : words) word ^= vdupq_n_u32(0x80808080);
    }
    return Weights<kBits>(words);
  }
  /// Adds the products with vector `kHalf` of the two in a record that go with the weights.
  template <int kRow, int kHalf>
  static HWY_INLINE void add(Integers& sum, const Weights<kBits>& weights, Bits a) {
    BytesByLane::add<kRow % 2 * 2>(sum.raw, weights.at[2 * kHalf], a);
    BytesByLane::add<kRow % 2 * 2 + 1>(sum.raw, weights.at[2 * kHalf + 1], a);
  }
  /// These two spread the values of two rows, or of four columns, as the register `kRow` has its sums.
  template <int kRow>
  static HWY_INLINE Bits of_rows(const uint8_t* two) {
    return vdupq_n_u32(read<uint32_t>(two + kRow % 2 * 4));
  }
  template <int kRow>
  static HWY_INLINE Vector of_columns(Vector four) {
    return four;
  }
  template <int kRow>
  static HWY_INLINE Vector times_rows(Vector sums, const uint8_t* two) {
    return Vector(vmulq_laneq_f32(sums.raw, as<float32x4_t>(load_lower_half(two)), kRow % 2));
  }
};

/// A register of sums has two columns of two rows, by column. So two registers still hold four columns of two rows.
template <int kBits>
struct ByMatrices {
  static constexpr int kRowsInRegister = 2;
  static constexpr float kShift = 0;

  static HWY_INLINE Weights<kBits> unpack(Bits (&words)[kBits / 2]) {
    TENSPEED_UNROLL
    for (int i = 0; i < kBits / 2; i += 2) {
      const Bits first = words[i];
      words[i] = vzip1q_u32(first, words[i + 1]);
      words[i + 1] = vzip2q_u32(first, words[i + 1]);
    }
    return Weights<kBits>(words);
  }
  template <int kRow, int kHalf>
  static HWY_INLINE void add(Integers& sum, const Weights<kBits>& weights, Bits a) {
    ByteMatrices::add(sum.raw, weights.at[2 * kHalf + kRow % 2], a);
  }
  template <int kRow>
  static HWY_INLINE Bits of_rows(const uint8_t* two) {
    return as<Bits>(vdupq_n_u64(read<uint64_t>(two)));
  }
  template <int kRow>
  static HWY_INLINE Vector of_columns(Vector four) {
    return Vector(kRow % 2 == 0 ? vzip1q_f32(four.raw, four.raw) : vzip2q_f32(four.raw, four.raw));
  }
  template <int kRow>
  static HWY_INLINE Vector times_rows(Vector sums, const uint8_t* two) {
    return sums * Vector(as<float32x4_t>(of_rows<kRow>(two)));
  }
};

template <class Way, int kRows, int kVectors>
HWY_INLINE void store_tile(const Vector (&sums)[kRows][kVectors], RowsOf<float> c, int64_t columns) {
  HWY_ALIGN float spilled[kRows * kVectors * kLanes];
  unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
    constexpr int kRow = i / kVectors;
    Vector sum = sums[kRow][i % kVectors];
    if constexpr (Way::kRowsInRegister == 2) {
      const float32x4_t left = sums[kRow / 2 * 2][i % kVectors].raw;
      const float32x4_t right = sums[kRow / 2 * 2 + 1][i % kVectors].raw;
      sum.raw = kRow % 2 == 0 ? vuzp1q_f32(left, right) : vuzp2q_f32(left, right);
    }
    store(sum, spilled + i * kLanes);
  });
  baseline::kKernels.copy(spilled, kVectors * kLanes, 1, c.first, c.pitch, 1, kRows,
                          smaller(columns, kVectors * kLanes));
}

template <int kBits, int kRows, int kVectors, int kLength, bool kHasZeros>
HWY_NOINLINE void multiply_tile(const uint8_t* a, int64_t span_count, const CompactPanel& panel, int64_t column,
                                RowsOf<float> c, int64_t columns) {
  using Way = std::conditional_t<kHasMatrices && kRows % 2 == 0, ByMatrices<kBits>, ByDotProducts<kBits>>;
  constexpr int64_t kRecord = 2 * (kLength + kSpanTrailerBytes);
  Vector sums[kRows][kVectors];
  unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA { sums[i / kVectors][i % kVectors] = zero(); });
  const uint32_t* words = static_cast<const uint32_t*>(panel.weights) + column;
  const float* all_scales = panel.scales + column;
  const float* all_zeros = kHasZeros ? panel.zeros + column : nullptr;
  const int block_shift = __builtin_ctzll(panel.block / kLength);
  for (int64_t span = 0; span < span_count; ++span, a += kSpanTileRows / 2 * kRecord) {
    const auto trailer = [&](int row) TENSPEED_INLINE_LAMBDA { return a + row / 2 * kRecord + 2 * kLength; };
    const int64_t parameters = (span >> block_shift) * kPanelWidth;
    __builtin_prefetch(all_scales + parameters + kWordsAhead / 4);
    TENSPEED_UNROLL
    for (int i = 0; i < kLength * kBits / 32; ++i) __builtin_prefetch(words + kWordsAhead + i * kPanelWidth);

    Integers products[kRows][kVectors];
    unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
      constexpr int kRow = i / kVectors;
      products[kRow][i % kVectors].raw = kHasZeros || Way::kShift != 0
                                             ? vdupq_n_s32(0)
                                             : as<int32x4_t>(Way::template of_rows<kRow>(trailer(kRow) + 8));
    });
    unrolled<kLength / 16 * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
      constexpr int kSixteen = i / kVectors;
      Bits packed[kBits / 2];
      TENSPEED_UNROLL
      for (int w = 0; w < kBits / 2; ++w) {
        packed[w] = load_bits(words + (kSixteen * kBits / 2 + w) * kPanelWidth, i % kVectors);
      }
      const Weights<kBits> weights = Way::unpack(packed);
      unrolled<2 * kRows>([&]<int j>() TENSPEED_INLINE_LAMBDA {
        constexpr int kRow = j % kRows;
        Way::template add<kRow, j / kRows>(products[kRow][i % kVectors], weights,
                                           load_bits(a + kRow / 2 * kRecord, 2 * kSixteen + j / kRows));
      });
    });
    words += kLength * kBits / 32 * kPanelWidth;

    unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
      constexpr int kRow = i % kRows;
      constexpr int kVector = i / kRows;
      Vector product = to_floats(products[kRow][kVector]);
      if constexpr (kHasZeros) {
        Vector zeros = load(all_zeros + parameters + kVector * kLanes);
        if constexpr (Way::kShift != 0) zeros -= splat(Way::kShift);
        const Vector row_sums(as<float32x4_t>(Way::template of_rows<kRow>(trailer(kRow) + 8)));
        product = hn::NegMulAdd(Way::template of_columns<kRow>(zeros), row_sums, product);
      }
      accumulate(sums[kRow][kVector], Way::template times_rows<kRow>(product, trailer(kRow)),
                 Way::template of_columns<kRow>(load(all_scales + parameters + kVector * kLanes)));
    });
  }
  store_tile<Way>(sums, {c.first + column, c.pitch}, columns - column);
}

/// The rows that fill no tile go in twos and ones, which take the whole panel at once.
template <int kBits, int kLength, bool kHasZeros>
void multiply_rows(const Spans& spans, const CompactPanel& panel, RowsOf<float> c, int64_t first_row, int64_t rows,
                   int64_t columns) {
  for (int64_t row = 0; row < rows;) {
    const int64_t count = rows - row >= kSpanTileRows ? kSpanTileRows : smaller(rows - row, 2);
    const auto tile = count == 1   ? multiply_tile<kBits, 1, kTileVectors, kLength, kHasZeros>
                      : count == 2 ? multiply_tile<kBits, 2, kTileVectors, kLength, kHasZeros>
                                   : multiply_tile<kBits, kSpanTileRows, 1, kLength, kHasZeros>;
    for (int64_t column = 0; column < columns; column += count == kSpanTileRows ? kLanes : kPanelWidth) {
      tile(first_record(spans, first_row + row), spans.count, panel, column, {c.first + row * c.pitch, c.pitch},
           columns);
    }
    row += count;
  }
}

template <int kBits, int kLength>
constexpr auto multiplier(bool has_zeros) {
  return has_zeros ? multiply_rows<kBits, kLength, true> : multiply_rows<kBits, kLength, false>;
}

}  // namespace

void quantize_spans(const float* x, int64_t depth, const Spans& spans, int64_t row) {
  uint32_t alone[(kMostSpan + kSpanTrailerBytes) / 4];
  const Spans one{reinterpret_cast<uint8_t*>(alone), spans.length, 1, spans.bits, spans.for_own_zeros};
  const int64_t words = one.length / 4;
  uint8_t* record = first_record(spans, row);
  const auto put = [&](int64_t place, uint32_t word) { __builtin_memcpy(record + 4 * place, &word, 4); };
  for (int64_t k = 0; k < depth; k += one.length, record += kSpanTileRows * (one.length + kSpanTrailerBytes)) {
    baseline::kQuantizedKernels.quantize_spans(x + k, smaller(depth - k, one.length), one, 0);
    for (int64_t i = 0; i < words; i += 4) {
      // For 4 bits, words of even and of odd factors have taken turns so far.
      const int64_t first = 2 * i + row % 2 * 2;
      put(first, alone[i]);
      put(first + 1, alone[one.bits == 4 ? i + 2 : i + 1]);
      put(first + 4, alone[one.bits == 4 ? i + 1 : i + 2]);
      put(first + 5, alone[i + 3]);
    }
    put(2 * words + row % 2, alone[words]);
    put(2 * words + 2 + row % 2, alone[words + 1]);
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
