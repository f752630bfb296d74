#pragma once

#include "cpu/kernels/quantized_kernels.h"
#include "cpu/lowering.h"

namespace tenspeed::cpu {

/// A constant matrix whose weights stay in fewer bits than floats, and its products with rows of floats.
class CompactGemm {
 public:
  struct Weights {
    CompactPanel::Kind kind = {};
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t panel_floats = 0;  ///< the room that each panel of `packed` takes
    PackedWeights packed = {};
    // For integers.
    int bits = 0;
    int64_t block = 0;
    PackedWeights scales = {};
    PackedWeights zeros = {};
    bool quantizes_rows = false;  ///< to 8 bits, span by span
  };

  /// The node's epilogue in one run. It has no residual.
  using EpilogueOf = std::function<Epilogue(const Frame&)>;

  CompactGemm(const QuantizedKernels& kernels, Weights weights) : kernels_(kernels), weights_(std::move(weights)) {}

  const Weights& weights() const { return weights_; }
  /// Both satisfy Layout::Rows. The result refers to this object.
  Launch prepare(const Operand& input, const Operand& output, const EpilogueOf& epilogue, int threads) const;

 private:
  CompactPanel panel(int64_t index) const;
  void multiply_expanded(RowsOf<const float> a, const CompactPanel& panel, RowsOf<float> c, int64_t rows,
                         int64_t columns, float* expanded) const;

  const QuantizedKernels& kernels_;
  Weights weights_;
};

}  // namespace tenspeed::cpu
