#pragma once

// What names mean while a graph is read. Subgraphs and inlined functions make two different nestings: a Target is a
// graph that nodes go into, and a Scope is a piece of the file that they come from.

#include <optional>
#include <unordered_map>
#include <vector>

#include "formats/onnx/protos.h"
#include "graph/graph.h"

namespace tenspeed::onnx {

/// The outer values that the subgraphs of one node read.
struct Captures {
  std::vector<Edge*> edges;
  std::unordered_map<const Edge*, size_t> positions;
};

class Target {
 public:
  explicit Target(Graph& graph) : graph_(graph) {}
  /// For a subgraph of a node in `outer`.
  Target(Graph& graph, Target& outer, Captures& captures)
      : graph_(graph), outer_(&outer), captures_(&captures), depth_(outer.depth_ + 1) {}

  Graph& graph() const { return graph_; }
  int depth() const { return depth_; }

  /// This graph's edge for one of `owner`, which is this graph or lies around it. The graph has its own inputs by now.
  Edge* import(Edge* edge, const Target& owner);
  /// Gives the graph an input for each capture so far, even those that only a sibling reads.
  void add_capture_inputs();

 private:
  Graph& graph_;
  Target* outer_ = nullptr;
  Captures* captures_ = nullptr;
  int depth_ = 0;
  std::vector<Edge*> capture_inputs_;
  std::unordered_map<const Edge*, Edge*> outer_constants_;
};

class Scope;

/// One call of a function.
struct FunctionCall {
  const FunctionProto& function;
  const NodeProto& node;
  const Scope& caller;
  std::string prefix;  ///< for the names of its nodes
};

/// An attribute's value, with the scope that a graph in it reads from.
struct BoundAttribute {
  const AttributeProto& proto;
  const Scope& scope;
};

class Scope {
 public:
  Scope(const GraphProto& proto, Target& target, const Scope* outer, const FunctionCall* call)
      : proto(proto), target(target), call(call), outer_(outer), edges_(proto.slots.size()) {}

  const GraphProto& proto;
  Target& target;
  const FunctionCall* const call;  ///< null outside functions

  /// The value of a name that this scope defines.
  Edge*& operator[](std::string_view name) { return edges_[proto.slots.at(name)]; }
  /// The target's edge for any visible name; null for an omitted value. Throws if the name is not defined.
  Edge* resolve(std::string_view name) const;
  /// Follows references to the attributes of calls. Nothing, if the call omits the attribute and it has no default.
  std::optional<BoundAttribute> bind(const AttributeProto& attribute) const;

 private:
  const Scope* outer_;
  std::vector<Edge*> edges_;
};

}  // namespace tenspeed::onnx
