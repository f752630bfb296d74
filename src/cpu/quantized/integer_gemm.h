#pragma once

#include "cpu/batch.h"
#include "cpu/quantized/integer_stages.h"
#include "cpu/quantized/integer_weights.h"
#include "cpu/quantized/patch_rows.h"

namespace tenspeed::cpu {

/// The products of a ConvInteger or a MatMulInteger, fused or not: one for each group or for each matrix of a batch.
class IntegerGemm {
 public:
  struct Shapes {
    int64_t rows = 0;
    int64_t input_pitch = 0;
    IntegerStages::Pitches pitches = {};
    std::optional<PatchRows> patches = {};  ///< for a convolution
    /// Of a product whose right sides are packed in each run.
    int64_t batches = 1;
    MatrixBatch left = {};
    MatrixBatch right = {};
  };

  /// Packs the node's constant weights: a matrix like `first` for each group, one after the other.
  IntegerGemm(const Node& node, const Lowering& lowering, int64_t groups, int64_t depth, int64_t columns,
              ByteMatrix first);
  /// For weights that are not constant.
  IntegerGemm(const IntegerStages& stages, const QuantizedKernels& kernels, int64_t depth, int64_t columns);

  const IntegerStages& stages() const { return stages_; }
  /// The result refers to this object.
  Launch prepare(const Shapes& shapes, int threads) const;

 private:
  class Run;

  const int8_t* packed(int64_t group) const {
    return reinterpret_cast<const int8_t*>(packed_.get()) + group * packing_.bytes();
  }

  const QuantizedKernels& kernels_;
  IntegerStages stages_;
  IntegerPacking packing_;
  int64_t groups_ = 1;
  PackedWeights packed_;
  std::unique_ptr<FixedColumns> fixed_;  // null unless all that they follow from is constant
};

}  // namespace tenspeed::cpu
