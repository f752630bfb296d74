#include <algorithm>
#include <unordered_set>

#include "core/check.h"
#include "formats/onnx/protos.h"

namespace tenspeed::onnx {
namespace {

constexpr size_t kNoNode = SIZE_MAX;

// For each node, the nodes whose outputs it reads: those of node i are `nodes[starts[i]]` up to `nodes[starts[i + 1]]`.
struct Dependencies {
  std::vector<size_t> starts;
  std::vector<size_t> nodes;
};

// Returns the node that produces each slot.
std::vector<size_t> assign_slots(GraphProto& graph) {
  std::vector<size_t> producers;
  graph.slots.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  const auto define = [&](std::string_view name, size_t producer) {
    const bool is_new = graph.slots.emplace(name, producers.size()).second;
    if (is_new) producers.push_back(producer);
    return is_new;
  };
  for (const PortProto& input : graph.inputs) {
    if (input.name.empty()) fail(ErrorCode::InvalidGraph, "an input has no name");
    if (!define(input.name, kNoNode)) fail(ErrorCode::InvalidGraph, "the input '{}' is defined twice", input.name);
  }
  std::vector<bool> has_default(graph.inputs.size());
  for (const InitializerProto& initializer : graph.initializers) {
    if (define(initializer.name, kNoNode)) continue;
    const size_t slot = graph.slots.at(initializer.name);
    if (slot >= has_default.size() || has_default[slot]) {
      fail(ErrorCode::InvalidGraph, "the initializer '{}' is defined twice", initializer.name);
    }
    has_default[slot] = true;
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) {
      if (name.empty() || define(name, i)) continue;
      fail(ErrorCode::InvalidGraph, "{}: its output '{}' is defined twice", describe_node(graph, i), name);
    }
  }
  return producers;
}

// Also collects the graph's outer names.
Dependencies find_dependencies(GraphProto& graph, const std::vector<size_t>& producers) {
  Dependencies dependencies;
  std::unordered_set<std::string_view> outer;
  const auto read = [&](std::string_view name) {
    if (name.empty()) return;
    const auto slot = graph.slots.find(name);
    if (slot == graph.slots.end()) {
      if (outer.insert(name).second) graph.outer_names.push_back(name);
    } else if (producers[slot->second] != kNoNode) {
      dependencies.nodes.push_back(producers[slot->second]);
    }
  };
  for (const NodeProto& node : graph.nodes) {
    dependencies.starts.push_back(dependencies.nodes.size());
    std::ranges::for_each(node.inputs, read);
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) std::ranges::for_each(attribute.graph->outer_names, read);
    }
  }
  dependencies.starts.push_back(dependencies.nodes.size());
  for (const PortProto& output : graph.outputs) read(output.name);
  return dependencies;
}

// A depth-first search with a stack of its own, which puts each node straight after the last one that it waits for.
void sort_nodes(GraphProto& graph, const Dependencies& dependencies) {
  enum class State : uint8_t { New, Waiting, Placed };
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<size_t> cursors = dependencies.starts;
  std::vector<size_t> stack;
  const auto visit = [&](size_t node) {
    if (states[node] == State::Waiting) {
      fail(ErrorCode::InvalidGraph, "the graph has a cycle: {} depends on its own output", describe_node(graph, node));
    }
    if (states[node] == State::Placed) return;
    states[node] = State::Waiting;
    stack.push_back(node);
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (visit(root); !stack.empty();) {
      const size_t node = stack.back();
      if (cursors[node] < dependencies.starts[node + 1]) {
        visit(dependencies.nodes[cursors[node]++]);
        continue;
      }
      stack.pop_back();
      states[node] = State::Placed;
      graph.order.push_back(node);
    }
  }
}

}  // namespace

void link(GraphProto& graph) { sort_nodes(graph, find_dependencies(graph, assign_slots(graph))); }

}  // namespace tenspeed::onnx
