#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/quantized_kernels.h"
#include "cpu/lowering.h"
#include "ops/fused_quantized.h"

namespace tenspeed::cpu {

/// What an integer product, fused or not, does besides multiplying: its zero points, and the stages after its sums.
class IntegerStages {
 public:
  /// The inputs of a fused product, in its order. One that is omitted is null.
  using Inputs = std::array<const void*, fused::kTableInput + 1>;

  /// What each of a matrix's columns needs, with room for whole vectors.
  struct Columns {
    int32_t* offsets = nullptr;
    int32_t* weight_zeros = nullptr;  ///< of signed weights
    float* scales = nullptr;
    bool has_weight_zeros = false;
  };

  /// Of the rows of the output and the residual.
  struct Pitches {
    int64_t output = 0;
    int64_t residual = 0;
  };

  /// Whether the node is known to have one zero point for its input, and one or a list for its weights.
  static bool serves(const Node& node);
  IntegerStages(const Node& node, const QuantizedKernels& kernels);

  bool is_fused() const { return is_fused_; }
  bool reads(size_t input) const { return input <= fused::kTableInput; }
  bool has_signed_input() const { return has_signed_input_; }
  bool has_signed_weights() const { return has_signed_weights_; }
  /// Sets the output's type, if the operands suit its shape. Its channels are along that axis.
  bool accept(Kernel::Inputs inputs, Operand& output, size_t axis) const;
  const Operand* residual(Kernel::Inputs inputs) const {
    return is_fused_ ? optional_operand(inputs, fused::kResidualInput) : nullptr;
  }

  Inputs inputs_in(const Frame& frame) const;
  /// Those that `fill` reads, if they are all constants.
  std::optional<Inputs> constant_inputs(const Node& node) const;
  /// Of the input, once that is unsigned.
  uint8_t input_zero(const Inputs& inputs) const;
  /// For `count` channels from `first` on, whose weights have that depth and those sums. Without sums, the zero points
  /// are left out.
  void fill(const Inputs& inputs, int64_t first, int64_t count, int64_t depth, const int32_t* sums,
            Columns& columns) const;

  /// Asks for the bytes that `finish` will touch, of up to a cache line of columns. Rows that far apart hide them from
  /// the processor's own prefetching.
  void prefetch(const Inputs& inputs, int64_t row, int64_t rows, int64_t column, const void* output,
                const Pitches& pitches) const;
  /// Takes a block of scaled sums, which it may change, to its place in the output. Unless the node is fused, the block
  /// holds integers.
  void finish(const Inputs& inputs, RowsOf<float> block, int64_t row, int64_t rows, int64_t column, int64_t columns,
              void* output, const Pitches& pitches) const;

 private:
  static constexpr size_t kOmitted = SIZE_MAX;

  bool has(size_t input) const { return positions_[input] != kOmitted; }

  const QuantizedKernels& kernels_;
  bool is_fused_;
  std::array<size_t, fused::kTableInput + 1> positions_ = {};
  std::array<int64_t, fused::kTableInput + 1> steps_ = {};  // 1 for a list, and 0 for one element
  bool has_signed_input_;
  bool has_signed_weights_;
  DType result_type_;
  Activation activation_;
  bool residual_last_;
  std::optional<Quantization> result_;
  std::optional<Quantization> of_residual_;
  std::optional<Quantization> of_sum_;
  bool has_float_stage_ = false;
};

/// The columns of all a node's matrices, in memory of their own.
class FixedColumns {
 public:
  /// Each matrix has room for that many.
  FixedColumns(int64_t matrices, int64_t room);
  FixedColumns(const FixedColumns&) = delete;
  FixedColumns& operator=(const FixedColumns&) = delete;

  IntegerStages::Columns& operator[](int64_t matrix) { return columns_[matrix]; }
  const IntegerStages::Columns& operator[](int64_t matrix) const { return columns_[matrix]; }

 private:
  std::vector<int32_t> integers_;
  std::vector<float> scales_;
  std::vector<IntegerStages::Columns> columns_;
};

}  // namespace tenspeed::cpu
