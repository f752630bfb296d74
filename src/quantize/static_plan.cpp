#include "quantize/static_plan.h"

#include <limits>

#include "core/convert.h"
#include "passes/queries.h"
#include "quantize/graph_editing.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {
namespace {

constexpr std::string_view kTypesOfBothForms =
    "Add AveragePool Clip Concat Conv Flatten Gather Gemm GlobalAveragePool LeakyRelu MatMul MaxPool Mul Pad Relu "
    "Reshape Resize Sigmoid Softmax Split Squeeze Transpose Unsqueeze Where";
constexpr std::string_view kTypesOfQdqForm =
    "BatchNormalization ConvTranspose GatherElements InstanceNormalization LayerNormalization Slice";

/// `fallback` for an omitted input, and nothing for one that is not a constant number.
std::optional<double> number_in(const Edge* edge, double fallback) {
  if (edge == nullptr) return fallback;
  if (!passes::is_float32_constant(edge) || edge->constant()->size() != 1) return std::nullopt;
  return double_at(edge->constant()->tensor());
}

class Planner {
 public:
  Planner(Graph& graph, const Ranges& ranges, const StaticOptions& options)
      : graph_(graph), ranges_(ranges), options_(options) {}

  StaticPlan plan() && {
    for (Node* node : graph_.nodes()) {
      if (!is_chosen(*node)) continue;
      if (only_moves_values(*node)) {
        follow(*node);
      } else if (passes::is_one_of(*node, {"Relu", "Clip"})) {
        absorb(*node);
      } else {
        lead(*node);
      }
    }
    return std::move(plan_);
  }

 private:
  bool is_chosen(const Node& node) const {
    const std::string& type = node.operation.type;
    if (!node.subgraphs.empty() || is_listed(type, "QuantizeLinear DequantizeLinear")) return false;
    if (type == "MatMul" && options_.constant_weights_only && !weights_of(node.input(1))) return false;
    const bool usual =
        is_listed(type, kTypesOfBothForms) || (!options_.operator_form && is_listed(type, kTypesOfQdqForm));
    return options_.nodes.allows(node, usual && node.operation.domain.empty());
  }

  /// Nothing for a mask, since a grid that reached its infinity would round all else to zero.
  std::optional<Range> range_on(const Edge* edge) const {
    std::optional<Range> range;
    if (const std::optional<Weights> weights = float32_weights_of(edge)) {
      range = range_of(*weights->stored);
    } else if (passes::is_float32(edge) && !edge->constant() && ranges_.contains(edge->name)) {
      range = ranges_.at(edge->name);
    }
    return range && range->all_finite && range->magnitude() < kLeastStandInForInfinity ? range : std::nullopt;
  }

  const Grid* new_grid(const Range& range) { return &plan_.grids.emplace_back(fit_grid(range, options_.activations)); }

  void round(const Edge* edge, const Range& range) {
    if (!plan_.values.contains(edge)) plan_.values[edge] = {new_grid(range)};
  }

  bool rounds_results(const Node& node) const {
    if (options_.float_result_types.contains(node.operation.type)) return false;
    // An integer product can give floats at no cost, and rounded scores would tie.
    const auto is_output = [&](const Use& use) { return use.node == graph_.sink(); };
    return options_.operator_form || !passes::is_one_of(node, {"Gemm", "MatMul"}) || node.output() == nullptr ||
           !std::ranges::all_of(node.output()->uses(), is_output);
  }

  /// The node's operands and results each get a grid of their own.
  void lead(const Node& node) {
    std::vector<std::pair<const Edge*, std::optional<Range>>> operands;
    const size_t count = takes_weights(node) ? 2 : node.operation.is("Pad") ? 1 : node.inputs().size();
    for (size_t i = 0; i < count; ++i) {
      const bool is_weight = i == 1 && takes_weights(node) && weights_of(node.input(i));
      if (passes::is_float32(node.input(i)) && !is_weight)
        operands.emplace_back(node.input(i), range_on(node.input(i)));
    }
    if (std::ranges::all_of(operands, [](const auto& operand) { return weights_of(operand.first).has_value(); }))
      return;
    const size_t first_result = operands.size();
    for (const Edge* output : node.outputs()) {
      if (!passes::is_float32(output) || !rounds_results(node)) continue;
      operands.emplace_back(output, node.operation.is("Softmax") ? Range{0, 1} : range_on(output));
    }
    if (std::ranges::any_of(operands, [](const auto& operand) { return !operand.second; })) return;
    for (size_t i = 0; i < operands.size(); ++i) {
      round(operands[i].first, *operands[i].second);
      if (i >= first_result) plan_.values.at(operands[i].first).is_made_rounded = true;
    }
    plan_.nodes.insert(&node);
    plan_.leaders.insert(node.name);
  }

  /// The node's results share the grid of its input, if that has one.
  void follow(const Node& node) {
    const Edge* x = node.input(0);
    const bool looks_up = node.operation.type.starts_with("Gather") && float32_weights_of(x);
    if (looks_up || (options_.forces_inputs && !weights_of(x))) {
      const std::optional<Range> range = range_on(x);
      if (!range) return;
      round(x, *range);
      plan_.leaders.insert(node.name);
    } else if (!plan_.values.contains(x) || weights_of(x)) {
      return;
    }
    plan_.nodes.insert(&node);
    for (const Edge* output : node.outputs()) {
      if (passes::is_float32(output) && rounds_results(node)) plan_.values[output] = {plan_.values.at(x).grid, true};
    }
  }

  /// Whether the grid ends within the bounds of the Relu or Clip.
  bool clamps_like(const Grid& grid, const Node& node) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const std::optional<double> low = number_in(node.input(1), node.operation.is("Relu") ? 0 : -kInfinity);
    const std::optional<double> high = number_in(node.input(2), kInfinity);
    return low && high && (options_.activations.lowest() - grid.zero + 0.5) * grid.scale >= *low &&
           (options_.activations.highest() - grid.zero - 0.5) * grid.scale <= *high;
  }

  /// What only a Relu or Clip reads needs no more than the range of its result.
  void absorb(Node& node) {
    Edge* x = node.input(0);
    const std::optional<Range> range = range_on(node.output());
    if (!range || !plan_.values.contains(x) || weights_of(x)) return;
    const Grid* grid = new_grid(*range);
    StaticPlan::Value& input = plan_.values.at(x);
    if (input.is_made_rounded && x->uses().size() == 1 && !only_moves_values(*x->producer())) {
      input.grid = grid;
      if (!options_.keeps_activations && clamps_like(*grid, node)) {
        x->name = node.output()->name;
        graph_.replace_uses(node.output(), x);
        graph_.remove_node(&node);
        return;
      }
    }
    plan_.nodes.insert(&node);
    if (rounds_results(node)) plan_.values[node.output()] = {grid, true};
  }

  Graph& graph_;
  const Ranges& ranges_;
  const StaticOptions& options_;
  StaticPlan plan_;
};

}  // namespace

bool takes_weights(const Node& node) {
  return passes::is_one_of(node, {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "InstanceNormalization",
                                  "LayerNormalization", "MatMul"});
}

bool only_moves_values(const Node& node) {
  if (node.operation.is("Pad")) return number_in(node.input(2), 0) == 0;
  return passes::is_one_of(node, {"AveragePool", "Flatten", "Gather", "GatherElements", "MaxPool", "Reshape", "Resize",
                                  "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});
}

StaticPlan plan_static(Graph& graph, const Ranges& ranges, const StaticOptions& options) {
  return Planner(graph, ranges, options).plan();
}

}  // namespace tenspeed::quantize
