#pragma once

#include "cpu/kernels/quantized_kernels.h"
#include "cpu/work.h"

namespace tenspeed::cpu {

/// What turns a byte into one of the other signedness, and 128 more or less.
constexpr uint8_t kSignBit = 0x80;

/// The right side of a product, as it lies in memory. Its rows go by tap, and then by channel.
struct ByteMatrix {
  const uint8_t* first = nullptr;
  bool is_signed = false;
  int64_t column_stride = 1;
  int64_t channel_stride = 1;
  int64_t taps = 1;  ///< they are neighbours
};

/// A matrix of signed bytes in the panels of an IntegerBlock, then the sum of each column, then any segments' limits.
class IntegerPacking {
 public:
  IntegerPacking(const QuantizedKernels& kernels, int64_t depth, int64_t columns)
      : kernels_(kernels), width_(kernels.floats->panel_width), depth_(depth), columns_(columns) {}

  /// Before packing. Any left side still gives exact sums, but one that lies around this byte gives them fastest.
  void expect_left_around(uint8_t zero_point) { is_left_low_ = zero_point <= kHighestLowZero; }
  bool centres() const { return is_in_segments() && !is_left_low_; }

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t padded_depth() const { return round_up(depth_, is_in_segments() ? kSegmentDepth : kernels_.word_factors); }
  int64_t padded_columns() const { return round_up(columns_, width_); }
  int64_t panel_count() const { return ceil_div(columns_, width_); }
  int64_t bytes() const {
    return round_up(
        checked_multiply(padded_depth() + 4, padded_columns()) + int64_t{sizeof(SegmentLimit)} * segment_count(),
        kAlignment);
  }

  const int32_t* column_sums(const int8_t* packed) const {
    return reinterpret_cast<const int32_t*>(packed + padded_depth() * padded_columns());
  }
  /// Fills those panels of the whole.
  void pack(const ByteMatrix& matrix, int64_t first_panel, int64_t end_panel, int8_t* packed) const;
  /// Once, when all the panels are filled.
  void finish(int8_t* packed) const;

  /// The room that `arrange` needs for a row of the left side, or 0 where its bytes serve as they are.
  int64_t arranged_row_bytes() const;
  /// The target has room for whole tiles of rows.
  void arrange(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, const int8_t* packed) const {
    kernels_.arrange_rows(source, target, rows, depth_, limits(packed), centres());
  }

 private:
  static constexpr uint8_t kHighestLowZero = 16;

  bool is_in_segments() const { return kernels_.limit_segments != nullptr; }
  int64_t segment_count() const { return is_in_segments() ? padded_depth() / kSegmentDepth : 0; }
  const SegmentLimit* limits(const int8_t* packed) const {
    return reinterpret_cast<const SegmentLimit*>(column_sums(packed) + padded_columns());
  }

  const QuantizedKernels& kernels_;
  int64_t width_;
  int64_t depth_;
  int64_t columns_;
  bool is_left_low_ = false;
};

}  // namespace tenspeed::cpu
