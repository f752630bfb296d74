#include <cmath>
#include <cstring>

#include "passes/near_miss.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Each fold copies the weights, so this bounds the folds into one Conv, and the Convs that get a copy of one weight.
constexpr size_t kMostCopies = 8;

/// `scale * y + shift`, with an entry for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// The elements of a float32 constant, repeated if there is only one.
std::vector<double> per_channel(const Edge* edge, int64_t channels) {
  const std::span<const float> elements = edge->constant()->tensor().span<float>();
  if (elements.size() == 1) return std::vector<double>(channels, elements[0]);
  return {elements.begin(), elements.end()};
}

bool is_vector(const Edge* edge, int64_t channels) {
  return is_float32_constant(edge) && edge->constant()->shape() == Shape{channels};
}

std::optional<Affine> batch_norm_as_affine(const Node& node, int64_t channels) {
  const Operation& op = node.operation;
  const bool trains = op.get_bool("training_mode") || (op.opset < 7 && !op.get_bool("is_test"));
  if (trains || node.outputs().size() != 1 || !op.get_bool("spatial", true)) return std::nullopt;
  for (size_t i = 1; i <= 4; ++i) {
    if (!is_vector(node.input(i), channels)) return std::nullopt;
  }
  Affine affine{per_channel(node.input(1), channels), per_channel(node.input(2), channels)};
  const std::vector<double> mean = per_channel(node.input(3), channels);
  const std::vector<double> variance = per_channel(node.input(4), channels);
  const double epsilon = op.get_float("epsilon", 1e-5F);
  for (int64_t c = 0; c < channels; ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + epsilon);
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

/// `constant` is the right operand, or either one where the order does not matter.
std::optional<Affine> arithmetic_as_affine(const Node& node, const Edge* constant, const Shape& weights) {
  if (!is_binary(node, node.operation.type) || !is_float32_constant(constant)) return std::nullopt;
  const Shape& shape = constant->constant()->shape();
  const int64_t channels = weights[0];
  if (shape.size() > weights.size()) return std::nullopt;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_channel_axis = i + weights.size() - shape.size() == 1;
    if (shape[i] != 1 && !(is_channel_axis && shape[i] == channels)) return std::nullopt;
  }
  Affine affine{std::vector<double>(channels, 1), std::vector<double>(channels, 0)};
  std::vector<double> values = per_channel(constant, channels);
  for (double& value : values) {
    if (node.operation.is("Sub")) value = -value;
    if (node.operation.is("Div")) value = 1 / value;
  }
  (is_one_of(node, {"Add", "Sub"}) ? affine.shift : affine.scale) = std::move(values);
  return affine;
}

bool is_finite(double value) { return std::isfinite(static_cast<float>(value)); }

/// Gives nothing if a weight overflows.
std::optional<Tensor> scale_filters(const Constant& weights, const std::vector<double>& scale) {
  Tensor scaled(DType::Float32, weights.shape());
  std::memcpy(scaled.raw(), weights.bytes(), weights.byte_size());
  weights.done_reading();
  const size_t filter_size = weights.size() / scale.size();
  bool finite = true;
  for (size_t c = 0; c < scale.size(); ++c) {
    for (float& weight : scaled.span<float>().subspan(c * filter_size, filter_size)) {
      weight = static_cast<float>(weight * scale[c]);
      finite &= std::isfinite(weight);
    }
  }
  return finite ? std::optional(scaled) : std::nullopt;
}

std::optional<Patch> fold(const Node& conv, const Affine& affine) {
  Edge* weights = conv.input(1);
  const auto channels = static_cast<int64_t>(affine.scale.size());
  if (conv.input(2) != nullptr && !is_vector(conv.input(2), channels)) return std::nullopt;
  std::vector<double> bias = conv.input(2) ? per_channel(conv.input(2), channels) : std::vector<double>(channels);
  for (int64_t c = 0; c < channels; ++c) bias[c] = bias[c] * affine.scale[c] + affine.shift[c];
  if (!std::ranges::all_of(bias, is_finite)) return std::nullopt;

  Step step{conv.operation, {conv.input(0), weights, Tensor::of<float>({channels}, {bias.begin(), bias.end()})}};
  if (std::ranges::any_of(affine.scale, [](double scale) { return scale != 1; })) {
    if (weights->uses().size() > kMostCopies || conv.sources.size() > kMostCopies) return std::nullopt;
    const std::optional<Tensor> scaled = scale_filters(*weights->constant(), affine.scale);
    if (!scaled) return std::nullopt;
    step.inputs[1] = *scaled;
  }
  return Patch::replace({step}, {&conv});
}

}  // namespace

/// scale * conv(x, w, b) + shift = conv(x, scale * w, scale * b + shift), where both are constant in each channel.
std::optional<Patch> fold_conv_affine(const Node& root) {
  if (!is_one_of(root, {"BatchNormalization", "Add", "Sub", "Mul", "Div"}) || !is_float32(root.output())) {
    return std::nullopt;
  }
  const size_t side = is_one_of(root, {"Add", "Mul"}) && root.input(0)->constant() ? 1 : 0;
  const Node* conv = producer(root.input(side), "Conv");
  const bool is_norm = root.operation.is("BatchNormalization");
  if (conv == nullptr || (!is_norm && !is_float32_constant(root.input(1 - side)))) return std::nullopt;
  if (private_producer(root.input(side)) == nullptr) return shared_result({conv, &root}, *conv);
  if (!is_float32_constant(conv->input(1)))
    return near_miss({conv, &root}, "the weights of {} are not constant", *conv);
  const Constant& weights = *conv->input(1)->constant();
  if (weights.shape().size() < 3 || weights.size() == 0) return std::nullopt;
  const std::optional<Affine> affine = is_norm ? batch_norm_as_affine(root, weights.shape()[0])
                                               : arithmetic_as_affine(root, root.input(1 - side), weights.shape());
  if (!affine) return near_miss({conv, &root}, "{} is not a constant scale and shift for each channel", root);
  return fold(*conv, *affine);
}

}  // namespace tenspeed::passes
