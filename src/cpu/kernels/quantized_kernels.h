#pragma once

// The vector kernels for integers and for compact weights. The rules of `kernels.h` hold.

#include "cpu/kernels/kernels.h"
#include "ops/quantization.h"

namespace tenspeed::cpu {

/// Rows that are evenly spaced.
template <class T>
struct RowsOf {
  T* first = nullptr;
  int64_t pitch = 0;
};

/// `c = (a @ b + offsets - row_sums x weight_zeros) * scales`, for unsigned `a` and signed `b`. The sums are exact. The
/// columns are computed, read and written in whole vectors.
struct IntegerBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t words = 0;  ///< of `word_factors` factors, in a row of `a`

  RowsOf<const uint8_t> a = {};  ///< from `arrange_rows`, if there is such a kernel
  /// Panels, in which each column has as many neighbouring weights in turn as a word of `a` has factors.
  const int8_t* b = nullptr;
  const int32_t* column_sums = nullptr;  ///< of `b`
  bool is_centred = false;               ///< what `arrange_rows` and `limit_segments` were told
  /// What to prefetch meanwhile.
  const int8_t* next_b = nullptr;
  int64_t next_b_count = 0;

  const int32_t* offsets = nullptr;
  const int32_t* row_sums = nullptr;  ///< may be null
  const int32_t* weight_zeros = nullptr;
  const float* scales = nullptr;  ///< if null, `c` gets the integers
  RowsOf<float> c = {};
};

/// On AVX2 the depth is a multiple of this. An arranged row needs room for a header, and for each such segment.
constexpr int64_t kSegmentDepth = 16;
constexpr int64_t kSegmentedRowHeaderBytes = 16;
constexpr int64_t kSegmentedRowBytesEach = 52;

/// How large the squares of half a row's segment may add up to, and those of it and the next one.
struct SegmentLimit {
  uint16_t alone;
  uint16_t paired;
};

/// Quantises a block, and then perhaps its sum with a residual. It multiplies by reciprocals where a scale is not 1.
struct Requantization {
  int64_t rows = 0;
  int64_t columns = 0;
  RowsOf<const float> source = {};
  RowsOf<uint8_t> target = {};
  float divisor = 1;  ///< stands in for the result's scale, which the source may be divided by already
  Quantization result = {};
  RowsOf<const uint8_t> residual = {};
  Quantization of_residual = {};
  Quantization of_sum = {};
};

/// A rectangle of channels-last pixels, which is not empty.
struct BytePatch {
  const uint8_t* first = nullptr;
  int64_t rows = 0;
  int64_t row_step = 0;
  int64_t columns = 0;
  int64_t column_step = 0;
  int64_t channels = 0;
  bool is_signed = false;
};

/// One panel of a matrix whose weights take fewer bits than floats.
struct CompactPanel {
  enum class Kind : uint8_t {
    Integers,  ///< rows of words, each with the next weights of its column from the low bits up
    Float16,   ///< rows of elements, like the next
    BFloat16,
  };
  Kind kind = Kind::Integers;
  const void* weights = nullptr;
  // For integers, which stand for `(weight - zero) * scale`.
  int bits = 0;
  int64_t block = 0;              ///< the weights of a column that share those; a power of two from 16 up
  const float* scales = nullptr;  ///< a row for each block
  const float* zeros = nullptr;   ///< likewise, or null for the middle of the range
};

/// The most rows that `multiply_compact` takes.
constexpr int64_t kMostCompactRows = 3;

/// Rows that are quantised in spans, for a product with weights of 4 or 8 bits. They lie in tiles of `span_tile_rows`,
/// then by span, then by row: each has its bytes, its scale, and what the weights' zero points need.
struct Spans {
  uint8_t* records = nullptr;
  int64_t length = 0;  ///< 16 or 32, and no more than the weights' block
  int64_t count = 0;   ///< in a row
  int bits = 0;        ///< of the weights
  bool for_own_zeros = false;
};
constexpr int64_t kSpanTrailerBytes = 8;

struct QuantizedKernels {
  /// The float kernels that have the same vectors and panels.
  const Kernels* floats;
  /// How many factors a word of an IntegerBlock's `a` has: 4 or 8 bytes, or 2 of 16 bits each.
  int64_t word_factors;
  /// What `sum_products` takes from each byte of `a` before it multiplies. The offsets must make up for it.
  int32_t input_shift = 0;
  int64_t span_tile_rows;
  /// Whether `sum_products` is on AMX, which takes 16 rows at a time.
  bool multiplies_tiles = false;

  void (*sum_products)(const IntegerBlock& block);
  /// Widens rows, or cuts them into segments; the target has room for whole tiles. Null where bytes serve as they are.
  void (*arrange_rows)(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
                       const SegmentLimit* limits, bool centres);
  /// Finds the limits for `arrange_rows`, and if that centres, makes the weights unsigned. Null without segments.
  void (*limit_segments)(int8_t* panels, int64_t panel_count, int64_t segments, SegmentLimit* limits, bool centres);
  void (*sum_rows)(RowsOf<const uint8_t> source, int64_t rows, int64_t columns, int32_t* sums);
  void (*scale_columns)(RowsOf<float> block, int64_t rows, int64_t columns, const float* scales);
  void (*requantize)(const Requantization& block);

  /// These two give the bits of QuantizeLinear and DequantizeLinear.
  void (*quantize)(RowsOf<const float> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns, Quantization to);
  void (*dequantize)(RowsOf<const uint8_t> source, RowsOf<float> target, int64_t rows, int64_t columns,
                     Quantization from);
  /// Widens the range to hold all but NaN.
  void (*find_range)(RowsOf<const float> source, int64_t rows, int64_t columns, float& lowest, float& highest);
  /// The target may be the source.
  void (*look_up)(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
                  const uint8_t* table);
  /// Between any strides. Each byte is combined with `flip` by exclusive or.
  void (*copy_bytes)(RowsOf<const uint8_t> source, int64_t source_step, RowsOf<uint8_t> target, int64_t target_step,
                     int64_t rows, int64_t columns, uint8_t flip);
  void (*byte_patch_max)(const BytePatch& patch, uint8_t* output);
  /// `(byte - zero) * scale`, summed over at most 2^23 pixels.
  void (*byte_patch_sum)(const BytePatch& patch, int32_t zero, float scale, float* output);

  /// Makes a packed panel of floats from `depth` rows of weights. `first` is a multiple of 16.
  void (*expand_panel)(const CompactPanel& panel, int64_t first, int64_t depth, float* target);
  /// `c = a @ panel`, for a few rows.
  void (*multiply_compact)(RowsOf<const float> a, const CompactPanel& panel, RowsOf<float> c, int64_t rows,
                           int64_t depth, int64_t columns);
  /// Fills one row of the spans.
  void (*quantize_spans)(const float* x, int64_t depth, const Spans& spans, int64_t row);
  /// `c = spans @ panel`, for rows from the start of a tile on.
  void (*multiply_spans)(const Spans& spans, const CompactPanel& panel, RowsOf<float> c, int64_t first_row,
                         int64_t rows, int64_t columns);
};

// The avx512 table needs AVX512_VNNI, and its `look_up` AVX512_VBMI.
// clang-format off
namespace baseline { extern const QuantizedKernels kQuantizedKernels; }
namespace avx2 { extern const QuantizedKernels kQuantizedKernels; }
namespace avx512 { extern const QuantizedKernels kQuantizedKernels; void sum_products_on_tiles(const IntegerBlock&); }
// clang-format on

}  // namespace tenspeed::cpu
