#include "core/format.h"
#include "graph/graph.h"

namespace tenspeed {
namespace {

struct AttributeText {
  template <class T>
  std::string operator()(const T& value) const {
    return format("{}", value);
  }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    constexpr size_t kMostShown = 16;
    return values.size() > kMostShown ? format("[{} items]", values.size()) : format("[{}]", join(values, ","));
  }
};

std::string list_edges(const std::vector<Edge*>& edges, bool with_types) {
  std::vector<std::string> texts;
  for (const Edge* edge : edges) {
    if (edge == nullptr) {
      texts.emplace_back("_");
    } else {
      texts.push_back(with_types || edge->constant() ? format("{}: {}", edge->name, edge->type) : edge->name);
    }
  }
  return join(texts, ", ");
}

void print(const Graph& graph, std::string_view title, const std::string& indent, std::string& text) {
  text += format("{}{} ({}) {{\n", indent, title, list_edges(graph.inputs(), true));
  for (const Node* node : graph.nodes()) {
    std::vector<std::string> attributes;
    for (const auto& [name, value] : node->operation.attributes) {
      attributes.push_back(format("{}={}", name, std::visit(AttributeText(), value)));
    }
    text += format("{}  {} = {}{}({})\n", indent, list_edges(node->outputs(), true), node->operation,
                   attributes.empty() ? "" : format("<{}>", join(attributes, ", ")), list_edges(node->inputs(), false));
    for (const Subgraph& subgraph : node->subgraphs) print(*subgraph.graph, subgraph.attribute, indent + "    ", text);
    if (node->body) print(*node->body, "body", indent + "    ", text);
  }
  text += format("{}  return {}\n{}}}\n", indent, list_edges(graph.outputs(), false), indent);
}

}  // namespace

std::string to_string(const Node& node) { return format("node '{}' ({})", node.name, node.operation); }

std::string to_string(const Graph& graph) {
  std::string text;
  print(graph, "graph", "", text);
  return text;
}

}  // namespace tenspeed
