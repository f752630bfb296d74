#include "cpu/quantized/integer_weights.h"

#include <cstring>

namespace tenspeed::cpu {
namespace {

struct Panel {
  int8_t* weights;
  int32_t* sums;
  int64_t width;
  int64_t columns;
  int64_t depth;
};

/// The loops are simple enough for the compiler to make vectors of.
template <int kFactors>
void interleave_rows(const uint8_t* source, int64_t pitch, uint8_t flip, const Panel panel) {
  for (int64_t k = 0; k < panel.depth; k += kFactors) {
    int8_t* __restrict target = panel.weights + k * panel.width;
    const uint8_t* __restrict rows = source + k * pitch;
    int32_t* __restrict sums = panel.sums;
    const auto interleave = [&](const int64_t count) {
      for (int64_t column = 0; column < panel.columns; ++column) {
        for (int64_t i = 0; i < count; ++i) {
          sums[column] += target[column * kFactors + i] = static_cast<int8_t>(rows[i * pitch + column] ^ flip);
        }
      }
    };
    k + kFactors <= panel.depth ? interleave(kFactors) : interleave(panel.depth - k);
  }
}

template <int kFactors>
void spread_columns(const ByteMatrix& matrix, const uint8_t* source, uint8_t flip, const Panel panel) {
  const int64_t channels = panel.depth / matrix.taps;
  const int64_t stride = matrix.channel_stride;
  for (int64_t column = 0; column < panel.columns; ++column, source += matrix.column_stride) {
    int8_t* target = panel.weights + column * kFactors;
    uint32_t sum = 0;
    for (uint64_t tap = 0, k = 0; k < static_cast<uint64_t>(panel.depth); ++tap) {
      for (int64_t channel = 0; channel < channels; ++channel, ++k) {
        const auto weight = static_cast<int8_t>(source[tap + channel * stride] ^ flip);
        target[k / kFactors * kFactors * panel.width + k % kFactors] = weight;
        sum += weight;
      }
    }
    panel.sums[column] = static_cast<int32_t>(sum);
  }
}

template <int kFactors>
void pack_panel(const ByteMatrix& matrix, const uint8_t* source, uint8_t flip, const Panel& panel) {
  if (matrix.column_stride == 1 && matrix.taps == 1) {
    interleave_rows<kFactors>(source, matrix.channel_stride, flip, panel);
  } else {
    spread_columns<kFactors>(matrix, source, flip, panel);
  }
}

}  // namespace

void IntegerPacking::pack(const ByteMatrix& matrix, int64_t first_panel, int64_t end_panel, int8_t* packed) const {
  const uint8_t flip = matrix.is_signed ? 0 : kSignBit;
  for (int64_t column = first_panel * width_; column < end_panel * width_; column += width_) {
    const Panel panel{packed + column * padded_depth(), const_cast<int32_t*>(column_sums(packed)) + column, width_,
                      std::min(width_, columns_ - column), depth_};
    if (panel.columns < width_ || depth_ < padded_depth()) std::memset(panel.weights, 0, padded_depth() * width_);
    std::fill_n(panel.sums, width_, 0);
    const uint8_t* source = matrix.first + column * matrix.column_stride;
    const int64_t factors = kernels_.word_factors;
    (factors == 8 ? pack_panel<8> : factors == 4 ? pack_panel<4> : pack_panel<2>)(matrix, source, flip, panel);
  }
}

void IntegerPacking::finish(int8_t* packed) const {
  if (!is_in_segments()) return;
  kernels_.limit_segments(packed, panel_count(), segment_count(), const_cast<SegmentLimit*>(limits(packed)), centres());
}

int64_t IntegerPacking::arranged_row_bytes() const {
  if (is_in_segments()) return kSegmentedRowHeaderBytes + segment_count() * kSegmentedRowBytesEach;
  return kernels_.arrange_rows == nullptr ? 0 : 2 * padded_depth();
}

}  // namespace tenspeed::cpu
