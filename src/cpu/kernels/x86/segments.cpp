// Cuts rows into the segments of `segments.h`. By Cauchy and Schwarz, a sum of products is at most the product of the
// two factors' lengths, so the longest half of any column's weights limits the length of a row's half.

#include "cpu/kernels/x86/segments.h"

namespace tenspeed::cpu::avx2 {
namespace {

constexpr int kRowPairs = kTileRows / 2;
constexpr int64_t kLargestSum = 32767;
// Beyond this, a pair of products with weights of 255 would saturate.
constexpr int16_t kLargestPair = 128;
// Below 127 squared, no factor was clamped when the centre was taken from it.
constexpr int16_t kLargestPairOfSquares = 127 * 127 - 1;

HWY_INLINE __m128i load_16(const uint8_t* from) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)); }
HWY_INLINE void store_32(__m256i v, void* to) { _mm256_storeu_si256(static_cast<__m256i*>(to), v); }

/// Adds up the four words of each row, which go to their `place_of`.
template <class Add>
HWY_INLINE __m256i reduce_rows(const __m256i (&pairs)[kRowPairs], const Add& add) {
  const __m256i upper = add(_mm256_unpacklo_epi32(pairs[0], pairs[1]), _mm256_unpackhi_epi32(pairs[0], pairs[1]));
  const __m256i lower = add(_mm256_unpacklo_epi32(pairs[2], pairs[2]), _mm256_unpackhi_epi32(pairs[2], pairs[2]));
  return add(_mm256_unpacklo_epi64(upper, lower), _mm256_unpackhi_epi64(upper, lower));
}

/// Any centre gives the same sums, so a sample will do.
uint8_t mean_of(const uint8_t* first_row, const uint8_t* last_row, int64_t columns) {
  const int64_t count = columns / kSegmentDepth;
  if (count == 0) return (first_row[0] + last_row[columns - 1]) / 2;
  __m128i sums = _mm_setzero_si128();
  for (int64_t i = 0; i < count; ++i) {
    sums += _mm_sad_epu8(load_16(first_row + i * kSegmentDepth), _mm_setzero_si128());
    sums += _mm_sad_epu8(load_16(last_row + i * kSegmentDepth), _mm_setzero_si128());
  }
  return static_cast<uint8_t>(static_cast<float>(sums[0] + sums[1]) / static_cast<float>(2 * count * kSegmentDepth));
}

/// A low mean comes from a rectifier, whose outliers are all above it.
uint8_t centre_for(uint8_t mean) { return mean + smaller(smaller(mean, 24), larger(64 - mean, 0)); }

/// A segment of each row, two rows to a vector.
using SegmentBytes = __m256i[kRowPairs];

template <bool kIsCentred>
class TileWriter {
 public:
  TileWriter(RowsOf<uint8_t> room, int64_t segments, uint8_t centre)
      : tile_(reinterpret_cast<SegmentedTile*>(room.first)),
        pair_(reinterpret_cast<NarrowSegments<2>*>(tile_ + 1)),
        single_(reinterpret_cast<NarrowSegments<1>*>(pair_ + segments / 2)),
        wide_(reinterpret_cast<WideSegment*>(room.first + kTileRows * room.pitch)),
        centre_(centre) {
    tile_->singles = single_;
    tile_->wide_end = wide_;
    tile_->centre = centre;
  }

  /// `load(index, bytes)` gives a segment.
  template <class Load>
  HWY_INLINE void add_one(const Load& load, int64_t index, const SegmentLimit* limits) {
    if (add_if_narrow(single_, load, index, limits[index].alone)) return;
    SegmentBytes bytes;
    load(index, bytes);
    add_wide(bytes, index);
  }
  template <class Load>
  HWY_INLINE void add_two(const Load& load, int64_t index, const SegmentLimit* limits) {
    if (add_if_narrow(pair_, load, index, limits[index].paired)) return;
    for (const int64_t end = index + 2; index < end; ++index) add_one(load, index, limits);
  }

  HWY_INLINE void finish() {
    const __m256i sums = reduce_rows(wide_sums_, [](__m256i a, __m256i b) { return _mm256_add_epi32(a, b); });
    store_32(_mm256_sub_epi32(_mm256_setzero_si256(), _mm256_slli_epi32(sums, 7)), tile_->wide_starts);
    tile_->pairs_end = pair_;
    tile_->singles_end = single_;
    tile_->wide = wide_;
  }

 private:
  /// It writes at `next` even where it does not advance it. A wide segment takes more room than that.
  template <int kCount, class Load>
  HWY_INLINE bool add_if_narrow(NarrowSegments<kCount>*& next, const Load& load, int64_t index, uint16_t limit) const {
    if (!(kIsCentred ? write_centred(*next, load, index, limit) : write_unsigned(*next, load, index, limit)))
      return false;
    next++->index = static_cast<int32_t>(index);
    return true;
  }

  /// Both tell whether the segments are narrow. Here the limit keeps each pair of products from saturating too.
  template <int kCount, class Load>
  static HWY_INLINE bool write_unsigned(NarrowSegments<kCount>& target, const Load& load, int64_t index,
                                        uint16_t limit) {
    __m256i half_squares[kRowPairs];
    TENSPEED_UNROLL
    for (int i = 0; i < kCount; ++i) {
      SegmentBytes bytes;
      load(index + i, bytes);
      TENSPEED_UNROLL
      for (int64_t p = 0; p < kRowPairs; ++p) {
        store_32(bytes[p], target.factors[i][2 * p]);
        // Rounded up. With 255 it is negative, and so too large as an unsigned number.
        const __m256i half = _mm256_maddubs_epi16(bytes[p], _mm256_avg_epu8(bytes[p], _mm256_setzero_si256()));
        half_squares[p] = i == 0 ? half : _mm256_adds_epu16(half_squares[p], half);
      }
    }
    const __m256i halves = reduce_rows(half_squares, [](__m256i a, __m256i b) { return _mm256_adds_epu16(a, b); });
    const __m256i excess = _mm256_subs_epu16(halves, _mm256_set1_epi16(static_cast<int16_t>((limit - 1) / 2)));
    return _mm256_testz_si256(excess, excess) != 0;
  }

  template <int kCount, class Load>
  HWY_INLINE bool write_centred(NarrowSegments<kCount>& target, const Load& load, int64_t index, uint16_t limit) const {
    __m256i sums[kRowPairs] = {};
    __m256i squares[kRowPairs];
    __m256i largest_sum = _mm256_setzero_si256();
    __m256i largest_squares = _mm256_setzero_si256();
    TENSPEED_UNROLL
    for (int i = 0; i < kCount; ++i) {
      SegmentBytes bytes;
      load(index + i, bytes);
      TENSPEED_UNROLL
      for (int64_t p = 0; p < kRowPairs; ++p) {
        const __m256i x = _mm256_subs_epi8(bytes[p] ^ _mm256_set1_epi8(-128), _mm256_set1_epi8(signed_centre()));
        store_32(x, target.factors[i][2 * p]);
        const __m256i sum = _mm256_maddubs_epi16(_mm256_set1_epi8(1), x);
        // With -128 this is negative, and so too large as an unsigned number.
        const __m256i square = _mm256_maddubs_epi16(_mm256_abs_epi8(x), _mm256_abs_epi8(x));
        largest_sum = _mm256_max_epu16(largest_sum, _mm256_abs_epi16(sum));
        largest_squares = _mm256_max_epu16(largest_squares, square);
        sums[p] = _mm256_add_epi16(sums[p], sum);
        squares[p] = i == 0 ? square : _mm256_adds_epu16(squares[p], square);
      }
    }
    const __m256i lengths = reduce_rows(squares, [](__m256i a, __m256i b) { return _mm256_adds_epu16(a, b); });
    const __m256i excess = _mm256_subs_epu16(largest_sum, _mm256_set1_epi16(kLargestPair)) |
                           _mm256_subs_epu16(largest_squares, _mm256_set1_epi16(kLargestPairOfSquares)) |
                           _mm256_subs_epu16(lengths, _mm256_set1_epi16(static_cast<int16_t>(limit)));
    if (_mm256_testz_si256(excess, excess) == 0) return false;
    const __m256i totals = reduce_rows(sums, [](__m256i a, __m256i b) { return _mm256_add_epi16(a, b); });
    store_32(_mm256_mullo_epi16(totals, _mm256_set1_epi16(-128)), target.starts);
    return true;
  }

  HWY_INLINE void add_wide(const SegmentBytes& bytes, int64_t index) {
    (--wide_)->index = index;
    TENSPEED_UNROLL
    for (int64_t p = 0; p < kRowPairs; ++p) {
      const __m256i even = _mm256_sub_epi16(bytes[p] & _mm256_set1_epi16(0xFF), _mm256_set1_epi16(centre_));
      const __m256i odd = _mm256_sub_epi16(_mm256_srli_epi16(bytes[p], 8), _mm256_set1_epi16(centre_));
      store_32(even, wide_->factors[0][2 * p]);
      store_32(odd, wide_->factors[1][2 * p]);
      if constexpr (!kIsCentred) continue;
      wide_sums_[p] =
          _mm256_add_epi32(wide_sums_[p], _mm256_madd_epi16(_mm256_add_epi16(even, odd), _mm256_set1_epi16(1)));
    }
  }

  char signed_centre() const { return static_cast<char>(centre_ - 128); }

  SegmentedTile* tile_;
  NarrowSegments<2>* pair_;
  NarrowSegments<1>* single_;
  WideSegment* wide_;
  uint8_t centre_;
  __m256i wide_sums_[kRowPairs] = {};
};

/// The last bytes of a row, and the centre after them.
HWY_INLINE __m128i load_end(const uint8_t* row, int64_t columns, __m128i centre) {
  if (columns < kSegmentDepth) {
    __builtin_memcpy(&centre, row, columns);
    return centre;
  }
  static constexpr uint8_t kSlide[2 * kSegmentDepth] = {0,   1,   2,   3,   4,   5,   6,   7,   8,   9,   10,
                                                        11,  12,  13,  14,  15,  128, 128, 128, 128, 128, 128,
                                                        128, 128, 128, 128, 128, 128, 128, 128, 128, 128};
  const __m128i places = load_16(kSlide + kSegmentDepth - columns % kSegmentDepth);
  return _mm_shuffle_epi8(load_16(row + columns - kSegmentDepth) ^ centre, places) ^ centre;
}

/// For each half of each column of a panel's segment, the sums of the squares of its positive and its negative weights.
struct HalfSquares {
  static constexpr int64_t kColumnsEach = kLanes / 2;
  static constexpr int64_t kCount = kPanelWidth / kColumnsEach;
  Integers positive[kCount];
  Integers negative[kCount];
};

HWY_INLINE HalfSquares measure_and_flip(int8_t* weights, __m128i flip) {
  HalfSquares squares = {};
  TENSPEED_UNROLL
  for (int64_t i = 0; i < kSegmentWords * HalfSquares::kCount; ++i) {
    auto* place = reinterpret_cast<__m128i*>(weights) + i;
    const __m128i bytes = _mm_loadu_si128(place);
    const __m256i w = _mm256_cvtepi8_epi16(bytes);
    squares.positive[i % HalfSquares::kCount] += Integers{_mm256_madd_epi16(w, _mm256_max_epi16(w, __m256i{}))};
    squares.negative[i % HalfSquares::kCount] += Integers{_mm256_madd_epi16(w, _mm256_min_epi16(w, __m256i{}))};
    _mm_storeu_si128(place, bytes ^ flip);
  }
  return squares;
}

/// With rows that have no negative factors, the weights of one sign only bring a sum back towards zero.
HWY_INLINE void tighten(uint16_t& limit, const HalfSquares& squares, const HalfSquares& more, bool centres) {
  Integers largest = hn::Zero(kInts);
  TENSPEED_UNROLL
  for (int64_t i = 0; i < HalfSquares::kCount; ++i) {
    const Integers positive = squares.positive[i] + more.positive[i];
    const Integers negative = squares.negative[i] + more.negative[i];
    largest = hn::Max(largest, centres ? positive + negative : hn::Max(positive, negative));
  }
  const int64_t squared_length = hn::GetLane(hn::MaxOfLanes(kInts, largest));
  if (squared_length * limit > kLargestSum * kLargestSum) {
    limit = static_cast<uint16_t>(kLargestSum * kLargestSum / squared_length);
  }
}

template <bool kIsCentred>
void arrange(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
             const SegmentLimit* limits) {
  const int64_t whole = columns / kSegmentDepth;
  const int64_t segments = (columns + kSegmentDepth - 1) / kSegmentDepth;
  for (int64_t row = 0; row < rows; row += kTileRows) {
    const uint8_t* from[kTileRows];
    for (int r = 0; r < kTileRows; ++r) from[r] = source.first + smaller(row + r, rows - 1) * source.pitch;
    const uint8_t centre = kIsCentred ? centre_for(mean_of(from[0], from[kTileRows - 1], columns)) : 0;
    TileWriter<kIsCentred> tile({target.first + row * target.pitch, target.pitch}, segments, centre);
    const auto load_whole = [&](int64_t index, SegmentBytes& bytes) TENSPEED_INLINE_LAMBDA {
      TENSPEED_UNROLL
      for (int64_t p = 0; p < kRowPairs; ++p) {
        bytes[p] = _mm256_setr_m128i(load_16(from[2 * p] + index * kSegmentDepth),
                                     load_16(from[2 * p + 1] + index * kSegmentDepth));
      }
    };
    const auto load_any = [&](int64_t index, SegmentBytes& bytes) TENSPEED_INLINE_LAMBDA {
      if (index < whole) return load_whole(index, bytes);
      const __m128i padding = _mm_set1_epi8(static_cast<char>(centre));
      TENSPEED_UNROLL
      for (int64_t p = 0; p < kRowPairs; ++p) {
        bytes[p] =
            _mm256_setr_m128i(load_end(from[2 * p], columns, padding), load_end(from[2 * p + 1], columns, padding));
      }
    };
    int64_t index = 0;
    for (; index + 2 <= whole; index += 2) tile.add_two(load_whole, index, limits);
    if (segments - index == 2) tile.add_two(load_any, index, limits);
    if (segments - index == 1) tile.add_one(load_any, index, limits);
    tile.finish();
  }
}

}  // namespace

void arrange_rows(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
                  const SegmentLimit* limits, bool centres) {
  (centres ? arrange<true> : arrange<false>)(source, target, rows, columns, limits);
}

void limit_segments(int8_t* panels, int64_t panel_count, int64_t segments, SegmentLimit* limits, bool centres) {
  // A sum of squares that saturates must be beyond any limit.
  for (int64_t segment = 0; segment < segments; ++segment) limits[segment] = {UINT16_MAX - 1, UINT16_MAX - 1};
  for (int64_t panel = 0; panel < panel_count; ++panel) {
    HalfSquares earlier = {};
    for (int64_t segment = 0; segment < segments; ++segment, panels += kSegmentWeightBytes) {
      const HalfSquares squares = measure_and_flip(panels, _mm_set1_epi8(centres ? -128 : 0));
      tighten(limits[segment].alone, squares, {}, centres);
      if (segment % 2 == 1) tighten(limits[segment - 1].paired, squares, earlier, centres);
      earlier = squares;
    }
  }
}

}  // namespace tenspeed::cpu::avx2
