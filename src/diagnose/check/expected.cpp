#include "diagnose/check/expected.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/convert.h"
#include "diagnose/check/distance.h"
#include "diagnose/check/trial.h"

namespace tenspeed::diagnose {
namespace {

/// Another framework may have saved wider or narrower numbers.
Value in_type_of(const Value& saved, const Value& ours) {
  if (!saved.is_tensor() || !ours.is_tensor()) return saved;
  const bool is_number = is_floating(saved.dtype()) || is_integer(saved.dtype());
  const bool fits = is_floating(ours.dtype()) || (is_integer(ours.dtype()) && is_integer(saved.dtype()));
  return is_number && fits ? convert(saved.tensor(), ours.dtype()) : saved;
}

/// The example with just those tensors as its outputs, in the order that they are computed.
Example with_outputs(const Example& whole, const std::map<std::string, Value>& named) {
  Example example = copy_example(whole);
  Graph& graph = *example.model.graph;
  const std::vector<Node*> nodes = graph.nodes();
  std::multimap<ptrdiff_t, std::pair<std::string, Edge*>> tensors;
  for (const auto& [name, value] : named) {
    Edge& edge = find_tensor(example.model, name);
    tensors.insert({std::ranges::find(nodes, edge.producer()) - nodes.begin(), {name, &edge}});
  }
  while (!graph.outputs().empty()) graph.erase_input(graph.sink(), graph.outputs().size() - 1);
  example.model.outputs.clear();
  for (const auto& [position, tensor] : tensors) {
    example.model.outputs.push_back({tensor.first});
    graph.add_output(tensor.second);
  }
  return example;
}

CheckResult::Finding describe(const CheckResult::Expectation& wrong, const Node* producer, const Value& ours,
                              const Value& saved) {
  CheckResult::Finding finding{.kind = "expected", .error = wrong.error};
  const std::string symptom = to_string(ours) != to_string(saved) ? format("is {}, but {} is expected", ours, saved)
                              : std::isinf(wrong.error)
                                  ? "and its expected value are not finite in the same places"
                                  : format("is off from its expected value by {:.3g}", wrong.error);
  finding.message = format("On the plain kernels, '{}' {}.", wrong.name, symptom);
  if (producer != nullptr) {
    finding.node = producer->name;
    finding.op = to_string(producer->operation);
  }
  return finding;
}

}  // namespace

Edge& find_tensor(const Model& model, const std::string& name) {
  std::vector<std::string> outputs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (model.outputs[i].name == name) return *model.graph->outputs()[i];
    outputs.push_back(format("'{}'", model.outputs[i].name));
  }
  for (const Node* node : model.graph->nodes()) {
    for (Edge* edge : node->outputs()) {
      if (edge != nullptr && edge->name == name) return *edge;
    }
  }
  fail(ErrorCode::InvalidArgument, "there is no output or tensor '{}' to expect; the outputs are {}", name,
       join(outputs, ", "));
}

void compare_with_expected(const Example& example, const CheckOptions& options, CheckResult& result) {
  Trial trial(with_outputs(example, options.expected));
  const std::vector<Port>& ports = trial.example().model.outputs;
  const Values& ours = trial.expected();
  Values saved;
  for (size_t i = 0; i < ports.size(); ++i) saved.push_back(in_type_of(options.expected.at(ports[i].name), ours[i]));
  Outcome outcome = trial.measure({});
  bool has_finding = false;
  for (size_t i = 0; i < ports.size(); ++i) {
    const double error = outcome.errors[i] = distance(ours[i], saved[i]);
    const bool agrees = options.tolerance ? error <= *options.tolerance : trial.agrees(outcome, i);
    const bool drifts = !agrees && !options.tolerance && std::isfinite(error) && trial.drifts(outcome, i);
    const double tolerance = options.tolerance.value_or(outcome.rounding.tolerance);
    result.expected.push_back({ports[i].name, agrees ? "agrees" : drifts ? "drifts" : "wrong", error, tolerance});
    if (agrees || drifts || std::exchange(has_finding, true)) continue;
    result.findings.push_back(
        describe(result.expected.back(), trial.graph().outputs()[i]->producer(), ours[i], saved[i]));
  }
}

}  // namespace tenspeed::diagnose
