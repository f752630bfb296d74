#include "ops/registry.h"
#include "ops/support/classical.h"
#include "ops/support/expect.h"
#include "ops/support/forest.h"
#include "ops/support/prepared.h"

namespace tenspeed {
namespace {

Tensor base_values(const Operation& op) { return optional_list(op, {"base_values", "base_values_as_tensor"}); }

/// One value for each column, or a single one for all.
void add_base_values(const Operation& op, Tensor& scores) {
  if (base_values(op).size() == 0) return;
  const Tensor base = convert(base_values(op), DType::Float64);
  const int64_t width = scores.shape()[1];
  const int64_t step = base.size() > 1 ? 1 : 0;
  for (int64_t first = 0; first < scores.size(); first += width) {
    for (int64_t i = 0; i < width; ++i) scores.data<double>()[first + i] += base.data<double>()[i * step];
  }
}

void score_shapes(Inference& node) {
  const int64_t width = Forest::width_of(node.op);
  const int64_t bases = base_values(node.op).size();
  if (bases > 1) require_length("base_values", bases, width);
  const Dim rows = sample_dims(node)[0];
  node.set_dims(0, {rows});  // a classifier's labels come first
  node.set_dims(node.output_count() - 1, {rows, width});
}

void regress(Call& call) {
  using enum Forest::Aggregate;
  constexpr Forest::Aggregate kChoices[] = {Sum, Average, Min, Max};
  const size_t choice = choice_index(call.op, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  Tensor scores = prepared<Forest>(call.op)->score(call.input(0), kChoices[choice]);
  add_base_values(call.op, scores);
  write_scores(scores, post_transform_of(call.op), call.output());
}

void classify_by_trees(Call& call) {
  const auto forest = prepared<Forest>(call.op);
  Tensor scores = forest->score(call.input(0), Forest::Aggregate::Sum);
  add_base_values(call.op, scores);
  // Exporters give two classes one column of weights, which is the second class's whatever its number.
  const int64_t sole = scores.shape()[1] == 2 ? forest->sole_target() : -1;
  const PostTransform transform = post_transform_of(call.op);
  const bool is_probability =
      !forest->has_negative_weight() && (transform == PostTransform::None || transform == PostTransform::Probit);
  classify(call, scores, [&](int64_t /*row*/, std::span<double> row) {
    // Votes of 1 / n in float32 tie only at that precision.
    for (double& score : row) score = static_cast<float>(score);
    if (sole >= 0) spread_binary(row[sole], is_probability, row);
    return best_of(row);
  });
}

int64_t numbered_choice(const Operation& op, std::string_view name, int64_t fallback, int64_t last) {
  const int64_t choice = op.get_int(name, fallback);
  require(choice >= 0 && choice <= last, "{} must be between 0 and {}, got {}", name, last, choice);
  return choice;
}

void ensemble_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  score_shapes(node);
}

void ensemble(Call& call) {
  const auto aggregate = static_cast<Forest::Aggregate>(numbered_choice(call.op, "aggregate_function", 1, 3));
  const auto transform = static_cast<PostTransform>(numbered_choice(call.op, "post_transform", 0, 4));
  Tensor scores = prepared<Forest>(call.op)->score(call.input(0), aggregate);
  write_scores(scores, transform, call.output());
}

}  // namespace

void register_tree_ensembles(OpRegistry& ops) {
  ops.add("TreeEnsembleRegressor",
          {.domain = kMlDomain,
           .attributes = "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
                         "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
                         "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
                         "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
                         "target_weights target_weights_as_tensor",
           .types = outputs_are<DType::Float32>,
           .shapes = score_shapes,
           .compute = regress});
  ops.add("TreeEnsembleClassifier",
          {.domain = kMlDomain,
           .outputs = {2},
           .attributes = "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
                         "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids "
                         "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
                         "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
                         "nodes_values_as_tensor post_transform",
           .types = classifier_types,
           .shapes = score_shapes,
           .compute = classify_by_trees});
  ops.add("TreeEnsemble",
          {.domain = kMlDomain,
           .since = 5,
           .attributes = "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
                         "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
                         "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
           .shapes = ensemble_shapes,
           .compute = ensemble});
}

}  // namespace tenspeed
