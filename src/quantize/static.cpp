#include "quantize/static.h"

#include <cmath>

#include "passes/patch.h"
#include "passes/queries.h"
#include "quantize/bias_correction.h"
#include "quantize/integer_weights.h"
#include "quantize/operator_form.h"
#include "quantize/raise_opset.h"
#include "quantize/rewrite_nodes.h"
#include "quantize/static_plan.h"

namespace tenspeed::quantize {
namespace {

/// The axis of the weights along which the results' channels lie.
std::optional<size_t> channel_axis(const Node& node, const Weights& weights) {
  const Operation& op = node.operation;
  const size_t rank = weights.shape().size();
  if (op.is("Conv") && rank > 2) return 0;
  if (op.is("ConvTranspose") && rank > 2) return 1;
  if ((op.is("MatMul") || op.is("Gemm")) && rank == 2) return op.get_bool("transB") ? 0 : 1;
  return std::nullopt;
}

/// The elements of a bias that can be added to the integer sums; none for any other.
std::vector<float> integer_ready_bias(const Node& node, size_t grids) {
  const std::optional<Weights> bias = float32_weights_of(node.input(2));
  const Operation& op = node.operation;
  if (!bias || bias->shape().size() != 1 || op.get_float("alpha", 1) != 1 || op.get_float("beta", 1) != 1) return {};
  if (grids > 1 && bias->stored->size() != static_cast<int64_t>(grids)) return {};
  std::vector<float> elements(bias->stored->size());
  read_floats(*bias->stored, 0, elements);
  if (!std::ranges::all_of(elements, [](float element) { return std::isfinite(element); })) fail_not_finite(*bias);
  return elements;
}

/// Puts a DequantizeLinear before each input that the plan rounds.
class QdqWriter {
 public:
  QdqWriter(const StaticPlan& plan, const Ranges& ranges, const StaticOptions& options)
      : plan_(plan), ranges_(ranges), options_(options) {}

  bool rewrite(const Inserter& at) {
    Node& node = *at.position;
    const bool is_quantized = plan_.nodes.contains(&node);
    const Edges old_inputs = node.inputs();
    const bool has_weights = is_quantized && takes_weights(node) && float32_weights_of(node.input(1));
    if (has_weights) round_weights(at, *plan_.values.at(node.input(0)).grid);
    for (size_t i = 0; i < old_inputs.size(); ++i) {
      const auto found = plan_.values.find(node.input(i));
      if (found == plan_.values.end()) continue;
      const bool is_setting = i > 0 && (only_moves_values(node) || passes::is_one_of(node, {"Clip", "Pad"}));
      if (found->second.is_made_rounded || (is_quantized && !is_setting)) {
        at.graph.set_input(&node, i, rounded(at, node.input(i), found->second));
      }
    }
    passes::collect_garbage(at.graph, old_inputs);
    return is_quantized;
  }

 private:
  static Edge* dequantize(const Inserter& at, const std::string& name, const QuantizedEdges& q,
                          std::optional<size_t> axis = {}) {
    return at.add(name + "_DequantizeLinear", "DequantizeLinear", {q.values, q.scale, q.zero}, along(axis));
  }

  static Edge* quantize(const Inserter& at, Edge* x, const QuantizedEdges& q, std::optional<size_t> axis = {}) {
    return at.add(x->name + "_QuantizeLinear", "QuantizeLinear", {x, q.scale, q.zero}, along(axis));
  }

  static Attributes along(std::optional<size_t> axis) {
    return axis ? Attributes{{"axis", static_cast<int64_t>(*axis)}} : Attributes{};
  }

  Edge* rounded(const Inserter& at, Edge* x, const StaticPlan::Value& value) {
    Edge*& made = rounded_[x];
    if (made != nullptr && !options_.dedicated_pairs) return made;
    QuantizedEdges& q = grids_[value.grid];
    if (q.scale == nullptr) q = add_grids(at.graph, x->name, {*value.grid}, false, options_.activations.dtype);
    const std::optional<Weights> constant = options_.keeps_float_weights ? std::nullopt : weights_of(x);
    q.values = constant ? weights_.add(at.graph, *constant, {}, options_.activations, {*value.grid}).values
                        : quantize(at, x, q);
    return made = dequantize(at, x->name, q);
  }

  void round_weights(const Inserter& at, const Grid& input) {
    // Half the range of the sums is left for the products.
    constexpr double kLargestBias = 0x1p30;
    Node& node = *at.position;
    const Weights weights = *weights_of(node.input(1));
    const std::optional<size_t> axis = options_.per_channel ? channel_axis(node, weights) : std::nullopt;
    std::vector<Grid> grids = fit_grids(weights, axis, options_.weights);
    std::vector<float> bias = integer_ready_bias(node, grids.size());
    for (size_t i = 0; i < bias.size(); ++i) {
      float& scale = grids[i % grids.size()].scale;
      const double least = std::max<double>(std::abs(bias[i]) / kLargestBias, std::numeric_limits<float>::min());
      scale = std::max(scale, static_cast<float>(least / input.scale));
    }
    QuantizedEdges q{};
    if (options_.keeps_float_weights) {
      q = add_grids(at.graph, weights.name, grids, axis.has_value(), options_.weights.dtype);
      q.values = quantize(at, node.input(1), q, axis);
    } else {
      q = weights_.add(at.graph, weights, axis, options_.weights, grids);
      if (const auto seen = ranges_.find(node.input(0)->name); seen != ranges_.end() && node.operation.is("Conv")) {
        correct_bias(bias, weights, q.values->constant()->tensor(), grids, seen->second.means);
        q.values->constant()->done_reading();
      }
    }
    at.graph.set_input(&node, 1, dequantize(at, weights.name, q, axis));
    if (!bias.empty()) round_bias(at, bias, input, std::move(grids), axis.has_value());
  }

  static void round_bias(const Inserter& at, const std::vector<float>& bias, const Grid& input, std::vector<Grid> grids,
                         bool per_channel) {
    for (Grid& grid : grids) grid = {grid.scale * input.scale};
    std::vector<int32_t> steps;
    for (size_t i = 0; i < bias.size(); ++i) {
      steps.push_back(static_cast<int32_t>(std::lrint(double{bias[i]} / grids[i % grids.size()].scale)));
    }
    const std::string name = at.position->input(2)->name;
    QuantizedEdges q = add_grids(at.graph, name, grids, per_channel, DType::Int32);
    q.values = at.graph.add_constant(name + "_quantized", Tensor::of({std::ssize(steps)}, steps));
    at.graph.set_input(at.position, 2, dequantize(at, name, q, per_channel ? std::optional<size_t>(0) : std::nullopt));
  }

  const StaticPlan& plan_;
  const Ranges& ranges_;
  const StaticOptions& options_;
  IntegerWeights weights_;
  std::unordered_map<const Grid*, QuantizedEdges> grids_;
  std::unordered_map<const Edge*, Edge*> rounded_;
};

}  // namespace

void prepare_for_static(Model& model, const StaticOptions& options) {
  constexpr int64_t kOpsetWithAxes = 13;
  constexpr int64_t kOpsetWithOtherWidths = 21;
  const bool is_8_bit = bit_width(options.activations.dtype) == 8 && bit_width(options.weights.dtype) == 8;
  raise_opset(model, is_8_bit ? kOpsetWithAxes : kOpsetWithOtherWidths);
}

Names quantize_static(Model& model, const Ranges& ranges, const StaticOptions& options, const Job& job) {
  Graph& graph = *model.graph;
  const StaticPlan plan = plan_static(graph, ranges, options);
  QdqWriter writer(plan, ranges, options);
  rewrite_nodes(
      model, [&](const Inserter& at) { return writer.rewrite(at); }, job);
  writer.rewrite({graph, graph.sink(), opset_of(model)});
  if (options.operator_form) {
    for (Node* node : graph.nodes()) {
      if (!node->removed() && plan.nodes.contains(node)) write_operator_form({graph, node, opset_of(model)});
    }
  }
  return plan.leaders;
}

}  // namespace tenspeed::quantize
