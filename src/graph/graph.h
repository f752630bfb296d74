#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/constant.h"
#include "graph/operation.h"
#include "graph/type_info.h"

namespace tenspeed {

class Graph;
class Node;

struct Use {
  Node* node;
  size_t input;
};

/// A value in a graph: an input, a constant or a node's output.
class Edge {
 public:
  std::string name;  ///< for people; not unique
  TypeInfo type;

  /// Null unless the edge is a constant.
  const ConstantPtr& constant() const { return constant_; }
  /// Null for inputs and constants.
  Node* producer() const { return producer_; }
  /// In no order. Being a graph output or a capture is a use.
  const std::vector<Use>& uses() const { return uses_; }

 private:
  friend class Graph;

  ConstantPtr constant_;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
};

/// A graph-valued attribute, such as "then_branch".
struct Subgraph {
  std::string attribute;
  std::unique_ptr<Graph> graph;
};

class Node {
 public:
  std::string name;
  Operation operation;
  /// The names of the model's nodes that were merged into this one.
  std::vector<std::string> sources;

  /// Subgraphs are closed. The last `capture_count` inputs of the node are the outer values that any of them reads, and
  /// each has those, in that order, after its own inputs. A constant needs no capture: both graphs have an edge for it.
  std::vector<Subgraph> subgraphs;
  size_t capture_count = 0;

  /// What a fused node means. Its inputs and outputs are the node's, leaving out the null ones. It holds no fused node.
  std::unique_ptr<Graph> body;

  /// An omitted optional input or output is null.
  const std::vector<Edge*>& inputs() const { return inputs_; }
  const std::vector<Edge*>& outputs() const { return outputs_; }
  Edge* input(size_t i) const { return i < inputs_.size() ? inputs_[i] : nullptr; }
  Edge* output(size_t i = 0) const { return i < outputs_.size() ? outputs_[i] : nullptr; }
  /// Throws if there is none of that name.
  Graph& subgraph(std::string_view attribute) const;
  bool removed() const { return removed_; }

 private:
  friend class Graph;

  std::vector<Edge*> inputs_;
  std::vector<Edge*> outputs_;
  std::vector<size_t> use_positions_;  // of each input, in its edge's uses
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  bool removed_ = false;
};

/// Nodes in an order that they can run in. An edit takes time in proportion to the links it changes. Pointers to nodes
/// and edges stay valid as long as the graph, even after removal.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  const std::vector<Edge*>& inputs() const { return inputs_; }
  /// Any edge may be an output, and more than once.
  const std::vector<Edge*>& outputs() const { return sink_.inputs_; }
  /// The user in the uses that stand for graph outputs. Its operation has no type.
  Node* sink() { return &sink_; }
  const Node* sink() const { return &sink_; }
  /// A snapshot, so the graph may be edited while going through it; skip the nodes that are `removed` meanwhile.
  std::vector<Node*> nodes() const;

  Edge* add_input(std::string name, TypeInfo type = {});
  Edge* add_constant(std::string name, ConstantPtr constant);
  Edge* add_constant(std::string name, Tensor tensor);
  /// An edge for a node to produce.
  Edge* add_edge(std::string name);
  void add_output(Edge* edge) { append_input(&sink_, edge); }
  /// The node goes before `position`, or last. It becomes the producer of its outputs, even of those that had one.
  Node* add_node(std::string name, Operation operation, std::span<Edge* const> inputs, std::span<Edge* const> outputs,
                 Node* position = nullptr);

  void set_input(Node* node, size_t index, Edge* edge);
  void append_input(Node* node, Edge* edge);
  void erase_input(Node* node, size_t index);
  /// The graph input must be unused.
  void erase_graph_input(size_t index);
  void replace_uses(Edge* from, Edge* to);
  /// Its outputs must be unused, or have a new producer before the graph is read again.
  void remove_node(Node* node);

  /// Frees the constant, if the edge is one and nothing uses it. The edge must not be used afterwards.
  static void release_if_unused(Edge* edge);
  void release_unused_constants();

 private:
  std::deque<Node> nodes_;
  std::deque<Edge> edges_;
  std::vector<Edge*> inputs_;
  Node sink_;  // also the head of the circular list of nodes
};

/// "node 'conv1' (Conv)", for errors.
std::string to_string(const Node& node);
/// A line for each node, with types, subgraphs and bodies.
std::string to_string(const Graph& graph);

}  // namespace tenspeed
