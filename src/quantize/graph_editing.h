#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/model.h"

namespace tenspeed::quantize {

using Edges = std::vector<Edge*>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

/// The version of the standard operators that the model imports.
int64_t opset_of(const Model& model);

Operation contrib(std::string type, Attributes attributes = {});

/// Adds nodes just before `position`, which may be the sink. Their outputs have their types at once.
struct Inserter {
  Graph& graph;
  Node* position;
  int64_t opset;

  /// `name` is that of both the node and its output.
  Edge* add(const std::string& name, Operation operation, const Edges& inputs) const;
  Edge* add(const std::string& name, std::string type, const Edges& inputs, Attributes attributes = {}) const;
  Edge* cast(const std::string& name, Edge* value, DType dtype) const;
  /// A new node with the name and the outputs of the one at `position`, which goes with all that only it needed.
  Node& replace(Operation operation, const Edges& inputs) const;
  Node& replace(std::string type, const Edges& inputs, Attributes attributes = {}) const;
};

/// Visits the nodes that are there at the start and still there at their turn, each after its subgraphs.
void for_each_node(Graph& graph, const std::function<void(Graph& owner, Node& node)>& visit);

/// Copies nodes from one graph to another, with the constants that they read.
class GraphCopier {
 public:
  explicit GraphCopier(Graph& target) : target_(target) {}

  void copy_input(const Edge& edge, TypeInfo type);
  void copy_node(const Node& node);
  void copy_output(const Edge& edge) { target_.add_output(copy_of(&edge)); }
  void copy_all(const Graph& graph);

 private:
  Edge* copy_of(const Edge* edge);

  Graph& target_;
  std::unordered_map<const Edge*, Edge*> copies_;
};

/// The two share their constants.
Model copy_model(const Model& model);

}  // namespace tenspeed::quantize
