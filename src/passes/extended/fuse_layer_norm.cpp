#include "passes/near_miss.h"
#include "passes/pattern.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

struct NormPatterns {
  Pattern x;
  Pattern epsilon;
  Pattern scale;
  Pattern bias;
  Pattern mean = op("ReduceMean", {x});
  Pattern centred = x - mean;
  Pattern value = either({centred, x});
  Pattern variance = op("ReduceMean", {value * value});
  Pattern padded = variance + epsilon;
  Pattern deviation = op("Sqrt", {padded});
  Pattern inverse = either({op("Reciprocal", {deviation}), op("Div", {1, deviation}), op("Pow", {padded, -0.5})});
  // TensorFlow moves the scale and the mean out of the full-sized arithmetic.
  Pattern gain = op("Mul", {inverse, scale});
  Pattern distributed = op("Mul", {gain, x}) + (bias - op("Mul", {mean, gain}));
  Pattern norm = either({op("Div", {value, deviation}), op("Mul", {value, inverse}), distributed});
};

bool has_one_per_column(const Edge* row, const Edge* x) {
  return rank_of(x) > 0 && is_row_beside(row, x->type.dims->back(), x);
}

std::optional<Patch> fuse_normalisation(const Node& root) {
  static const NormPatterns p;
  const std::optional<Match> matched = match(root, p.norm);
  if (!matched) return std::nullopt;
  const Match& found = *matched;
  const bool is_rms = found[p.centred] == nullptr;
  const std::optional<float> epsilon = scalar_beside(found[p.epsilon], found[p.x]);
  if (!epsilon || !(*epsilon >= 0)) {
    if (!is_float32(found[p.x])) return not_float32(found.nodes, *found[p.x]);
    return near_miss(found.nodes, "its epsilon '{}' is not one constant from 0 up", found[p.epsilon]->name);
  }
  for (const Node* mean : {&found.node(is_rms ? p.variance : p.mean), &found.node(p.variance)}) {
    if (!reduces_last_axis(*mean))
      return near_miss(found.nodes, "{} does not reduce just the last axis and keep it", *mean);
  }
  if (found[p.distributed] != nullptr &&
      (is_rms || !has_one_per_column(found[p.scale], found[p.x]) || !has_one_per_column(found[p.bias], found[p.x]))) {
    return near_miss(found.nodes, "its scale and bias are not constants with one element for each column");
  }
  Operation norm = fused_operation(fused::kLayerNorm);
  norm.set("epsilon", *epsilon);
  if (is_rms) norm.set("rms", int64_t{1});
  return Patch::fuse(root, found.nodes, norm, {found[p.x], found[p.scale], found[p.bias]});
}

/// A norm that is already fused takes a scale and then a bias.
std::optional<Patch> fuse_scale_or_bias(const Node& root) {
  const bool scales = is_binary(root, "Mul");
  if (!scales && !is_binary(root, "Add")) return std::nullopt;
  const size_t side = root.input(0)->constant() ? 1 : 0;
  const Node* norm = private_producer(root.input(side));
  if (norm == nullptr || !fused::is(norm->operation, fused::kLayerNorm)) return std::nullopt;
  std::vector<Edge*> inputs{norm->input(0), norm->input(1), norm->input(2)};
  Edge*& slot = inputs[scales ? 1 : 2];
  if (slot != nullptr || inputs[2] != nullptr) return std::nullopt;
  slot = root.input(1 - side);
  if (!has_one_per_column(slot, inputs[0])) return std::nullopt;
  return Patch::fuse(root, {norm, &root}, norm->operation, inputs);
}

}  // namespace

/// (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + bias over the last axis, and the same without the mean.
std::optional<Patch> fuse_layer_norm(const Node& root) {
  if (!is_one_of(root, {"Div", "Mul", "Add"})) return std::nullopt;
  std::optional<Patch> patch = fuse_scale_or_bias(root);
  return patch ? std::move(patch) : fuse_normalisation(root);
}

}  // namespace tenspeed::passes
