#pragma once

#include <vector>

#include "cpu/lowering.h"
#include "cpu/quantized/integer_weights.h"

namespace tenspeed::cpu {

/// The 8-bit weights of a DynamicQuantizeLSTM for its input or its state: [directions, depth, gates].
class IntegerGates {
 public:
  struct Room {
    Workspace::Part<uint8_t> bytes, arranged;
    Workspace::Part<int32_t> row_sums, offsets;
    Workspace::Part<float> scales;
  };

  /// `c = x @ weights + bias`. The rows of `c` have room for whole vectors.
  struct Product {
    int direction;
    const float* x;
    int64_t rows;
    const float* bias;  ///< may be null
    RowsOf<float> c;
    int threads = 1;
    bool goes_backwards = false;  ///< over the columns, to start with what the last product left in the cache
  };

  /// Whether those inputs are constants that fit each other. The zero points follow the scales.
  static bool serves(const Node& node, size_t weights, size_t scales);
  IntegerGates(const Node& node, size_t weights, size_t scales, const Lowering& lowering);

  /// For each direction.
  Room reserve(Workspace& workspace, int64_t rows) const;
  /// Quantises `x` as a whole.
  void multiply(const Product& product, const Room& room, void* workspace) const;

 private:
  const QuantizedKernels& kernels_;
  int directions_;
  IntegerPacking packing_;
  PackedWeights packed_;
  // By direction and padded column.
  std::vector<float> scales_;
  std::vector<int32_t> zeros_;
  bool has_zeros_ = false;
};

}  // namespace tenspeed::cpu
