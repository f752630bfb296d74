#pragma once

#include "quantize/weights.h"

namespace tenspeed::quantize {

struct BlockFormat {
  int64_t bits = 4;
  int64_t block_size = 128;
  /// The zero point is the middle of the range, and is not stored.
  bool symmetric = false;
};

/// A [depth, columns] matrix with a grid for each block of a column, laid out as MatMulNBits takes it.
struct BlockMatrix {
  Tensor values;  ///< uint8 [columns, blocks, block_size * bits / 8]
  Tensor scales;  ///< [columns, blocks], of the weights' type
  Tensor zeros;   ///< uint8 [columns, ceil(blocks * bits / 8)]
};

/// Of several grids around the one that spans a block, takes that with the least squared error. In a
/// long symmetric block the errors of large weights count for more.
BlockMatrix fit_blocks(const Weights& matrix, const BlockFormat& format, int threads);

}  // namespace tenspeed::quantize
