#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace tenspeed::passes {

/// The output of an earlier step of the same patch.
struct StepResult {
  size_t step;
};

/// An edge of the graph (null for an omitted input), a new constant, or what a step made.
using Operand = std::variant<Edge*, Tensor, StepResult>;

/// A new node with one output.
struct Step {
  Operation operation;
  std::vector<Operand> inputs;
};

using Nodes = std::vector<const Node*>;

/// What a rewrite wants done at one node, its root. A rewrite only reads, so one that gives up or throws leaves the
/// graph whole. Applying a patch also removes the nodes and constants that it leaves unused.
class Patch {
 public:
  /// Returns the nodes that it added or changed, in order.
  using Edit = std::function<std::vector<Node*>(Graph& graph, Node& root)>;
  explicit Patch(Edit edit) : edit_(std::move(edit)) {}

  /// The root goes, and these edges or constants stand in for its outputs. An unused output needs none.
  static Patch forward(std::vector<Operand> values);

  /// The steps replace the root and `merged`, nodes that only the root depends on. The last step makes its output.
  static Patch replace(std::vector<Step> steps, Nodes merged = {});

  /// One fused node replaces `nodes`, among them the root, and keeps them as its body. `inputs` has an entry for each
  /// input that the fused operator lists. Gives nothing unless the result is float32 or bytes, no node is known to
  /// fail, and nothing else reads an intermediate value. A DequantizeLinear may have other readers, and stays for them.
  static std::optional<Patch> fuse(const Node& root, Nodes nodes, Operation operation, std::vector<Edge*> inputs);

  std::vector<Node*> apply(Graph& graph, Node& root) const { return edit_(graph, root); }

 private:
  Edit edit_;
};

using Rewrite = std::function<std::optional<Patch>(const Node& root)>;

// For patches with an edit of their own.

/// Whether nothing reads any of the node's outputs.
bool is_dead(const Node& node);

/// Frees those of the edges that are unused, and then all that only they needed.
void collect_garbage(Graph& graph, std::vector<Edge*> edges);

/// Removes the node and collects what only it needed.
void erase(Graph& graph, Node& node);

/// The names of the model's nodes that these stand for. They give up their own lists.
std::vector<std::string> take_sources(const Nodes& nodes);

}  // namespace tenspeed::passes
