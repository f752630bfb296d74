#include "cpu/quantized/integer_stages.h"

#include "cpu/quantized/integer_weights.h"

namespace tenspeed::cpu {
namespace {

using fused::kBiasInput;
using fused::kInputZeroInput;
using fused::kOffsetsInput;
using fused::kResidualInput;
using fused::kScaleInput;
using fused::kTableInput;
using fused::kWeightZerosInput;

constexpr size_t kColumnInputs[] = {kInputZeroInput, kWeightZerosInput, kOffsetsInput, kScaleInput};

/// Where a fused product's input is among those of ConvInteger and MatMulInteger.
std::optional<size_t> unfused_position(size_t input) {
  if (input < 2) return input;
  return input == kInputZeroInput || input == kWeightZerosInput ? std::optional(input - 2) : std::nullopt;
}

std::optional<Shape> fixed_shape(const Edge* edge) {
  return edge->type.dims ? to_shape(*edge->type.dims) : std::nullopt;
}

}  // namespace

bool IntegerStages::serves(const Node& node) {
  if (!fused::is_bytes(node.input(0)) || !fused::is_bytes(node.input(1)) || node.output() == nullptr) return false;
  for (const size_t input : kColumnInputs) {
    const std::optional<size_t> position = node.body ? input : unfused_position(input);
    const Edge* edge = position ? node.input(*position) : nullptr;
    if (edge == nullptr) continue;
    const std::optional<Shape> shape = fixed_shape(edge);
    if (!shape) return false;
    if (input > kWeightZerosInput) continue;
    if (edge->type.dtype != node.input(input - kInputZeroInput)->type.dtype) return false;
    if (shape->size() > 1 || (input == kInputZeroInput && element_count(*shape) != 1)) return false;
  }
  return true;
}

IntegerStages::IntegerStages(const Node& node, const QuantizedKernels& kernels)
    : kernels_(kernels),
      is_fused_(node.body != nullptr),
      has_signed_input_(node.input(0)->type.dtype == DType::Int8),
      has_signed_weights_(node.input(1)->type.dtype == DType::Int8),
      result_type_(is_fused_ ? node.output()->type.dtype : DType::Int32),
      activation_(fused::get_activation(node.operation)),
      residual_last_(is_fused_ && node.operation.get_bool(fused::kResidualLast)),
      result_(fused::get_quantization(node.operation, fused::kResult)),
      of_residual_(fused::get_quantization(node.operation, fused::kResidual)),
      of_sum_(fused::get_quantization(node.operation, fused::kSum)) {
  for (size_t input = 0; input < positions_.size(); ++input) {
    const std::optional<size_t> position = is_fused_ ? input : unfused_position(input);
    positions_[input] = position && node.input(*position) != nullptr ? *position : kOmitted;
  }
  for (const size_t input : kColumnInputs) {
    steps_[input] = has(input) && element_count(*fixed_shape(node.input(positions_[input]))) != 1 ? 1 : 0;
  }
  has_float_stage_ = has(kBiasInput) || activation_.kind != Activation::Kind::None || (has(kResidualInput) && !of_sum_);
}

bool IntegerStages::accept(Kernel::Inputs inputs, Operand& output, size_t axis) const {
  if (!is_fused_) return true;
  output.dtype = result_type_;
  const int64_t channels = output.shape[axis];
  if (steps_[kWeightZerosInput] != 0 && inputs[kWeightZerosInput].size() != channels) return false;
  for (const size_t input : {kBiasInput, kOffsetsInput, kScaleInput}) {
    if (has(input) && !fused::is_per_channel(inputs[input].shape, output.rank(), axis, channels)) return false;
  }
  if (has(kBiasInput) && inputs[kBiasInput].size() != channels) return false;
  return !has(kResidualInput) || inputs[kResidualInput].shape == output.shape;
}

IntegerStages::Inputs IntegerStages::inputs_in(const Frame& frame) const {
  Inputs inputs = {};
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (has(input)) inputs[input] = frame.inputs[positions_[input]];
  }
  return inputs;
}

std::optional<IntegerStages::Inputs> IntegerStages::constant_inputs(const Node& node) const {
  const bool is_conv = node.operation.type.find("Conv") != std::string::npos;
  const Shape& weights = node.input(1)->constant()->shape();
  Inputs inputs = {};
  for (const size_t input : kColumnInputs) {
    if (!has(input)) continue;
    const ConstantPtr& constant = node.input(positions_[input])->constant();
    if (!constant || (steps_[input] != 0 && constant->size() != (is_conv ? weights[0] : weights.back()))) {
      return std::nullopt;
    }
    inputs[input] = constant->tensor().raw();
  }
  return inputs;
}

uint8_t IntegerStages::input_zero(const Inputs& inputs) const {
  const auto* zero = static_cast<const uint8_t*>(inputs[kInputZeroInput]);
  return (zero != nullptr ? *zero : 0) ^ (has_signed_input_ ? kSignBit : 0);
}

void IntegerStages::fill(const Inputs& inputs, int64_t first, int64_t count, int64_t depth, const int32_t* sums,
                         Columns& columns) const {
  const auto load = [&]<class T>(size_t input, T absent, auto* target, const auto& convert) {
    const T* values = static_cast<const T*>(inputs[input]);
    if (steps_[input] != 0) {
      std::transform(values + first, values + first + count, target, convert);
    } else {
      std::fill_n(target, count, convert(values != nullptr ? *values : absent));
    }
    std::fill(target + count, target + round_up(count, kernels_.floats->lanes), 0);
  };
  const float divisor = result_ && !has_float_stage_ ? result_->scale : 1;
  const uint8_t flip = has_signed_weights_ ? 0 : kSignBit;
  load(kScaleInput, 1.0F, columns.scales, [=](float scale) { return scale / divisor; });
  load(kOffsetsInput, int32_t{0}, columns.offsets, std::identity());
  load(kWeightZerosInput, uint8_t{0}, columns.weight_zeros,
       [=](uint8_t zero) { return static_cast<int8_t>(zero ^ flip); });
  if (sums == nullptr) return;
  // The terms may wrap around where their sum does not.
  const uint32_t zero = input_zero(inputs);
  const uint32_t shift = kernels_.input_shift;
  int32_t any_zero = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t excess = static_cast<uint32_t>(depth) * columns.weight_zeros[i] - sums[i];
    columns.offsets[i] = static_cast<int32_t>(zero * excess + shift * sums[i] + columns.offsets[i]);
    any_zero |= columns.weight_zeros[i];
  }
  columns.has_weight_zeros = any_zero != 0;
}

void IntegerStages::prefetch(const Inputs& inputs, int64_t row, int64_t rows, int64_t column, const void* output,
                             const Pitches& pitches) const {
  if (!result_ || pitches.output <= static_cast<int64_t>(kAlignment)) return;
  for (const int64_t end = row + rows; row < end; ++row) {
    __builtin_prefetch(static_cast<const uint8_t*>(output) + row * pitches.output + column, 1);
    if (of_sum_)
      __builtin_prefetch(static_cast<const uint8_t*>(inputs[kResidualInput]) + row * pitches.residual + column);
  }
}

void IntegerStages::finish(const Inputs& inputs, RowsOf<float> block, int64_t row, int64_t rows, int64_t column,
                           int64_t columns, void* output, const Pitches& pitches) const {
  const int64_t place = row * pitches.output + column;
  const RowsOf<float> floats = result_ ? block : RowsOf<float>{static_cast<float*>(output) + place, pitches.output};
  if (has_float_stage_) {
    const Epilogue epilogue{static_cast<const float*>(inputs[kBiasInput]),
                            of_sum_ ? nullptr : static_cast<const float*>(inputs[kResidualInput]), pitches.residual,
                            activation_, residual_last_};
    kernels_.floats->finish(block.first, block.pitch, floats.first, floats.pitch, rows, columns,
                            shifted(epilogue, row, column));
  } else if (!result_) {
    kernels_.floats->copy(block.first, block.pitch, 1, floats.first, floats.pitch, 1, rows, columns);
  }
  if (!result_) return;
  const RowsOf<uint8_t> bytes{static_cast<uint8_t*>(output) + place, pitches.output};
  Requantization last{rows,    columns, {block.first, block.pitch}, bytes, has_float_stage_ ? result_->scale : 1,
                      *result_};
  if (of_sum_) {
    last.residual = {static_cast<const uint8_t*>(inputs[kResidualInput]) + row * pitches.residual + column,
                     pitches.residual};
    last.of_residual = *of_residual_;
    last.of_sum = *of_sum_;
  }
  kernels_.requantize(last);
  if (const auto* table = static_cast<const uint8_t*>(inputs[kTableInput])) {
    kernels_.look_up({bytes.first, bytes.pitch}, bytes, rows, columns, table);
  }
}

FixedColumns::FixedColumns(int64_t matrices, int64_t room) : integers_(2 * matrices * room), scales_(matrices * room) {
  for (int64_t i = 0; i < matrices; ++i) {
    columns_.push_back({&integers_[2 * i * room], &integers_[(2 * i + 1) * room], &scales_[i * room]});
  }
}

}  // namespace tenspeed::cpu
