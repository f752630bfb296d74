#include "diagnose/check/layers.h"

#include <algorithm>

#include "core/check.h"
#include "core/convert.h"
#include "diagnose/check/distance.h"
#include "diagnose/check/taps.h"
#include "ops/evaluate.h"
#include "quantize/node_filter.h"
#include "session/check_feed.h"

namespace tenspeed::diagnose {
namespace {

constexpr double kUsualQuantizedError = 0.1;
// Converting rounds the weights as well as each result, and nothing here excuses drift.
constexpr double kConvertedShare = 3;

bool is_quantized(const Operation& op) {
  return op.type.starts_with("QLinear") || op.type.starts_with("DynamicQuantize") ||
         quantize::is_listed(op.type,
                             "ConvInteger DequantizeLinear GatherBlockQuantized MatMulBnb4 MatMulInteger "
                             "MatMulIntegerToFloat MatMulNBits QAttention QGemm");
}

Value in_type(const Value& value, DType dtype) {
  const auto is_number = [](DType type) { return is_floating(type) || is_integer(type); };
  const bool converts = value.is_tensor() && is_number(value.dtype()) && is_number(dtype) &&
                        is_floating(value.dtype()) == is_floating(dtype);
  return converts ? convert(value.tensor(), dtype) : value;
}

/// Where the port of that name is, or if no name is shared, the one at that position.
std::optional<size_t> match(const std::vector<Port>& ports, size_t position, const std::vector<Port>& others) {
  const auto find = [&](const Port& port) { return std::ranges::find(others, port.name, &Port::name); };
  if (const auto found = find(ports[position]); found != others.end()) return found - others.begin();
  const bool shares_names = std::ranges::any_of(ports, [&](const Port& port) { return find(port) != others.end(); });
  return !shares_names && position < others.size() ? std::optional(position) : std::nullopt;
}

/// Where the converted model has one of the original's values, perhaps quantised.
struct Site {
  const Edge* edge = nullptr;
  Tensor scale = {};
  Tensor zero_point = {};

  bool is_quantized() const { return scale.dtype() != DType::Undefined; }

  Value read(const Value& value, DType dtype) const {
    if (!is_quantized()) return in_type(value, dtype);
    return in_type(evaluate({"", "DequantizeLinear", 21}, {value.tensor(), scale, zero_point}), dtype);
  }
  Value write(const Value& value, DType dtype) const {
    if (!is_quantized()) return in_type(value, dtype);
    return evaluate({"", "QuantizeLinear", 21}, {convert(value.tensor(), scale.dtype()), scale, zero_point});
  }
};

/// Each operator that reads quantised values takes their scale and zero point right after them.
std::optional<Site> as_quantized(const Edge& edge) {
  const auto is_scalar = [](const Edge* input) { return input && input->constant() && input->constant()->size() == 1; };
  for (const Use& use : edge.uses()) {
    const Edge* scale = use.node->input(use.input + 1);
    const Edge* zero_point = use.node->input(use.input + 2);
    if (!is_quantized(use.node->operation) || !is_scalar(scale) || !is_floating(scale->type.dtype)) continue;
    if (!is_scalar(zero_point) || zero_point->type.dtype != edge.type.dtype) continue;
    return Site{&edge, scale->constant()->tensor().reshaped({}), zero_point->constant()->tensor().reshaped({})};
  }
  return std::nullopt;
}

using EdgesByName = std::unordered_map<std::string_view, const Edge*>;

std::optional<Site> find_site(const EdgesByName& edges, const std::string& name) {
  const auto found = edges.find(name);
  if (found != edges.end() && is_floating(found->second->type.dtype)) {
    // Quantisers drop a Relu that the range implies, so the value is right only once it is quantised.
    const std::vector<Use>& uses = found->second->uses();
    const bool is_only_quantized = uses.size() == 1 && uses[0].node->operation.type == "QuantizeLinear";
    const std::optional<Site> site = is_only_quantized ? as_quantized(*uses[0].node->output()) : std::nullopt;
    return site.value_or(Site{found->second});
  }
  for (const char* suffix : {"_quantized", "_QuantizeLinear", "_QuantizeLinear_Output"}) {
    if (const auto renamed = edges.find(name + suffix); renamed != edges.end()) return as_quantized(*renamed->second);
  }
  return std::nullopt;
}

}  // namespace

double usual_error(const Graph& graph) {
  bool has_quantized = false;
  visit_nodes(graph, [&](const Node& node) { has_quantized |= is_quantized(node.operation); });
  return has_quantized ? kUsualQuantizedError : kConvertedShare * rounding_of(graph).tolerance;
}

Example with_same_inputs(Model other, const Example& example) {
  Values inputs;
  for (size_t i = 0; i < other.inputs.size(); ++i) {
    const Port& port = other.inputs[i];
    const std::optional<size_t> same = match(other.inputs, i, example.model.inputs);
    // A weight that is listed as an input is the model's own.
    const bool is_default = same && example.model.defaults[*same] &&
                            example.model.defaults[*same]->tensor().raw() == example.inputs[*same].tensor().raw();
    if (other.defaults[i] && (!same || is_default)) {
      inputs.emplace_back(other.defaults[i]->tensor());
      continue;
    }
    require(same.has_value(), "input '{}' has no counterpart in {}", port.name, example.model.origin);
    check_feed(port, inputs.emplace_back(in_type(example.inputs[*same], port.type.dtype)));
  }
  return {std::move(other), std::move(inputs)};
}

double output_error(const Model& converted, const Values& actual, const Model& original, const Values& expected) {
  std::optional<double> worst;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const std::optional<size_t> same = match(original.outputs, i, converted.outputs)) {
      worst = std::max(worst.value_or(0), distance(in_type(actual[*same], expected[i].dtype()), expected[i]));
    }
  }
  require(worst.has_value(), "{} and {} have no outputs to compare", original.origin, converted.origin);
  return *worst;
}

std::vector<CheckResult::Layer> compare_layers(const Example& converted, const Record& original) {
  EdgesByName edges;
  for (const Node* node : converted.model.graph->nodes()) {
    for (const Edge* output : node->outputs()) {
      if (output != nullptr) edges.emplace(output->name, output);
    }
  }
  struct Pair {
    Site site;
    const Value& expected;
    size_t layer;
  };
  std::unordered_map<const Edge*, Pair> pairs;
  std::vector<CheckResult::Layer> layers;
  for (const Node* node : original.backbone()) {
    for (const Edge* edge : node->outputs()) {
      if (edge == nullptr || !is_floating(edge->type.dtype)) continue;
      const std::optional<Site> site = find_site(edges, edge->name);
      if (!site || !pairs.emplace(site->edge, Pair{*site, original.value_of(*edge), layers.size()}).second) continue;
      layers.push_back({edge->name, node->name, to_string(node->operation), -1});
    }
  }

  const auto is_paired = [&](const Edge& edge) { return pairs.contains(&edge); };
  for (const bool is_fed_original : {false, true}) {
    run_altered(converted, is_paired, [&](const Edge& edge, const Value& value) {
      const auto& [site, expected, layer] = pairs.at(&edge);
      // Then the name is the same by chance.
      if (value.tensor().shape() != expected.tensor().shape()) return value.clone();
      (is_fed_original ? layers[layer].own_error : layers[layer].error) =
          distance(site.read(value, expected.dtype()), expected);
      return is_fed_original ? site.write(expected, value.dtype()) : value.clone();
    });
  }
  std::erase_if(layers, [](const CheckResult::Layer& layer) { return layer.error < 0; });
  return layers;
}

}  // namespace tenspeed::diagnose
