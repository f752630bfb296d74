#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "passes/patch.h"

namespace tenspeed::passes {

/// Writes out a replacement that is too long, or has too many outputs, for `Patch::replace`. Each new edge has its type
/// at once. What ends up unused is left for `remove_dead_node`.
class Builder {
 public:
  using Edges = std::vector<Edge*>;
  using Attributes = std::vector<std::pair<std::string, Attribute>>;
  /// Gives what stands in for each of the root's outputs. It runs when the patch is applied, so it cannot give up.
  using Recipe = std::function<Edges(Builder& builder)>;

  /// The oldest opset that has all which the methods here write, `cast` aside.
  static constexpr int64_t kLeastOpset = 11;

  /// New standard operators are of that opset.
  static Patch patch(int64_t opset, Recipe recipe);

  Edge* op(std::string_view type, const Edges& inputs, Attributes attributes = {});
  Edge* op(Operation operation, const Edges& inputs);
  Edges op_with_outputs(std::string_view type, const Edges& inputs, size_t count);
  /// The node again, with other inputs and perhaps other attributes.
  Edges copy(const Node& node, Operation operation, const Edges& inputs);

  int64_t opset() const { return opset_; }

  Edge* constant(Tensor tensor);
  Edge* number(float value) { return constant(Tensor::scalar(value)); }
  Edge* ints(const std::vector<int64_t>& values);

  /// The size of an axis, as a vector of one.
  Edge* size_of(Edge* x, size_t axis);
  /// 0, 1, and so on below the one element of `count`.
  Edge* indices(Edge* count);
  Edge* cast(Edge* x, DType dtype);
  Edge* concat(const Edges& parts, int64_t axis = 0) { return op("Concat", parts, {{"axis", axis}}); }
  Edge* slice(Edge* x, int64_t axis, int64_t first, int64_t end);
  Edge* transpose(Edge* x, std::vector<int64_t> axes) { return op("Transpose", {x}, {{"perm", std::move(axes)}}); }
  Edge* unsqueeze(Edge* x, const std::vector<int64_t>& axes) { return with_axes("Unsqueeze", x, axes); }
  Edge* squeeze(Edge* x, const std::vector<int64_t>& axes) { return with_axes("Squeeze", x, axes); }
  /// For operators whose axes were an attribute in older opsets.
  Edge* with_axes(std::string_view type, Edge* x, const std::vector<int64_t>& axes);

  /// Makes two axes of one, with the sizes in two vectors of one; `outer` may be null, for as many as fit. An axis of
  /// size 1 becomes two such, so that it still broadcasts. The rank must be known.
  Edge* split_axis(Edge* x, size_t axis, Edge* outer, Edge* inner);
  /// Makes one axis of this one and the next, which is not empty. The rank must be known.
  Edge* merge_axes(Edge* x, size_t axis);

 private:
  Builder(Graph& graph, Node& root, int64_t opset) : graph_(graph), root_(root), opset_(opset) {}

  void add_node(std::string name, Operation operation, const Edges& inputs, const Edges& outputs);
  /// A Reshape that changes only this axis and the next.
  Edge* resize_pair(Edge* x, size_t axis, Edge* sizes);

  Graph& graph_;
  Node& root_;
  int64_t opset_;
  std::vector<Node*> added_;
};

}  // namespace tenspeed::passes
