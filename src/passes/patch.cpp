#include "passes/patch.h"

#include <algorithm>
#include <iterator>

#include "core/format.h"
#include "ops/infer_graph.h"

namespace tenspeed::passes {
namespace {

Edge* resolve(Graph& graph, const Operand& operand, const std::string& name, const std::vector<Node*>& steps) {
  if (const auto* tensor = std::get_if<Tensor>(&operand)) return graph.add_constant(name, *tensor);
  if (const auto* result = std::get_if<StepResult>(&operand)) return steps[result->step]->output();
  return std::get<Edge*>(operand);
}

}  // namespace

bool is_dead(const Node& node) {
  // The outputs of a wide Split tend to lose their uses from the first on, so the last settle this soonest.
  return std::all_of(node.outputs().rbegin(), node.outputs().rend(),
                     [](const Edge* output) { return output == nullptr || output->uses().empty(); });
}

void collect_garbage(Graph& graph, std::vector<Edge*> edges) {
  while (!edges.empty()) {
    Edge* edge = edges.back();
    edges.pop_back();
    if (edge == nullptr || !edge->uses().empty()) continue;
    Graph::release_if_unused(edge);
    Node* producer = edge->producer();
    if (producer == nullptr || !is_dead(*producer)) continue;
    edges.insert(edges.end(), producer->inputs().begin(), producer->inputs().end());
    graph.remove_node(producer);
  }
}

void erase(Graph& graph, Node& node) {
  std::vector<Edge*> inputs = node.inputs();
  graph.remove_node(&node);
  collect_garbage(graph, std::move(inputs));
}

std::vector<std::string> take_sources(const Nodes& nodes) {
  std::vector<std::string> names;
  for (const Node* node : nodes) {
    std::vector<std::string>& own = node->output()->producer()->sources;
    if (own.empty()) {
      names.push_back(node->name);
    } else if (names.empty()) {
      names = std::move(own);  // keeps the merging of a long chain linear
    } else {
      std::ranges::move(own, std::back_inserter(names));
    }
  }
  return names;
}

Patch Patch::forward(std::vector<Operand> values) {
  return Patch([values = std::move(values)](Graph& graph, Node& root) {
    for (size_t i = 0; i < values.size(); ++i) {
      Edge* output = root.output(i);
      if (output == nullptr || output->uses().empty()) continue;
      graph.replace_uses(output, resolve(graph, values[i], output->name, {}));
    }
    erase(graph, root);
    return std::vector<Node*>();
  });
}

Patch Patch::replace(std::vector<Step> steps, Nodes merged) {
  return Patch([steps = std::move(steps), merged = std::move(merged)](Graph& graph, Node& root) {
    Nodes replaced = merged;
    replaced.push_back(&root);
    const std::string name = replaced.front()->name;
    std::vector<std::string> sources = merged.empty() ? std::move(root.sources) : take_sources(replaced);

    std::vector<Node*> added;
    for (const Step& step : steps) {
      const bool is_last = &step == &steps.back();
      const std::string step_name = is_last ? name : format("{}/{}", name, step.operation.type);
      std::vector<Edge*> inputs;
      for (const Operand& operand : step.inputs) {
        inputs.push_back(resolve(graph, operand, format("{}/input_{}", step_name, inputs.size()), added));
      }
      Edge* const output = is_last ? root.output() : graph.add_edge(step_name);
      added.push_back(graph.add_node(step_name, step.operation, inputs, {&output, 1}, &root));
      if (!is_last) infer_types(*added.back());
    }
    added.back()->sources = std::move(sources);
    erase(graph, root);
    return added;
  });
}

}  // namespace tenspeed::passes
