#include "passes/builder.h"

#include "core/check.h"
#include "core/convert.h"
#include "ops/infer_graph.h"

namespace tenspeed::passes {

Patch Builder::patch(int64_t opset, Recipe recipe) {
  return Patch([opset, recipe = std::move(recipe)](Graph& graph, Node& root) {
    Builder builder(graph, root, opset);
    try {
      const Edges results = recipe(builder);
      Patch::forward({results.begin(), results.end()}).apply(graph, root);
    } catch (...) {
      rethrow_at(to_string(root));
    }
    return std::move(builder.added_);
  });
}

void Builder::add_node(std::string name, Operation operation, const Edges& inputs, const Edges& outputs) {
  infer_types(*added_.emplace_back(graph_.add_node(std::move(name), std::move(operation), inputs, outputs, &root_)));
}

Edge* Builder::op(std::string_view type, const Edges& inputs, Attributes attributes) {
  return op({"", std::string(type), opset_, std::move(attributes)}, inputs);
}

Edge* Builder::op(Operation operation, const Edges& inputs) {
  Edge* output = graph_.add_edge(format("{}/{}", root_.name, operation.type));
  add_node(output->name, std::move(operation), inputs, {output});
  return output;
}

Builder::Edges Builder::op_with_outputs(std::string_view type, const Edges& inputs, size_t count) {
  Edges outputs(count);
  for (Edge*& output : outputs) output = graph_.add_edge(format("{}/{}", root_.name, type));
  add_node(outputs[0]->name, {"", std::string(type), opset_}, inputs, outputs);
  return outputs;
}

Builder::Edges Builder::copy(const Node& node, Operation operation, const Edges& inputs) {
  Edges outputs;
  for (const Edge* output : node.outputs())
    outputs.push_back(output != nullptr ? graph_.add_edge(output->name) : nullptr);
  add_node(node.name, std::move(operation), inputs, outputs);
  added_.back()->sources = node.sources;
  return outputs;
}

Edge* Builder::constant(Tensor tensor) { return graph_.add_constant(root_.name + "/Constant", std::move(tensor)); }

Edge* Builder::ints(const std::vector<int64_t>& values) {
  return constant(Tensor::of<int64_t>({std::ssize(values)}, values));
}

Edge* Builder::size_of(Edge* x, size_t axis) {
  return op("Gather", {op("Shape", {x}), ints({static_cast<int64_t>(axis)})});
}

Edge* Builder::indices(Edge* count) {
  return op("Range", {constant(Tensor::scalar<int64_t>(0)), squeeze(count, {0}), constant(Tensor::scalar<int64_t>(1))});
}

Edge* Builder::cast(Edge* x, DType dtype) { return op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}}); }

Edge* Builder::slice(Edge* x, int64_t axis, int64_t first, int64_t end) {
  return op("Slice", {x, ints({first}), ints({end}), ints({axis})});
}

Edge* Builder::with_axes(std::string_view type, Edge* x, const std::vector<int64_t>& axes) {
  const int64_t first_with_input = type == "ReduceMax" ? 18 : 13;
  return opset_ >= first_with_input ? op(type, {x, ints(axes)}) : op(type, {x}, {{"axes", axes}});
}

Edge* Builder::resize_pair(Edge* x, size_t axis, Edge* sizes) {
  // Only a 0 can stand for a size that may be zero, and it copies from the same place: so the rank stays as it is.
  const std::vector<int64_t> before(axis, 0);
  const std::vector<int64_t> after(x->type.dims.value().size() - axis - 2, 0);
  return op("Reshape", {x, concat({ints(before), sizes, ints(after)})});
}

Edge* Builder::split_axis(Edge* x, size_t axis, Edge* outer, Edge* inner) {
  const Dim size = x->type.dims.value()[axis];
  Edge* wider = unsqueeze(x, {static_cast<int64_t>(axis) + 1});
  if (size == 1) return wider;
  Edge* sizes = concat({outer != nullptr ? outer : op("Div", {size_of(x, axis), inner}), inner});
  const int64_t factor = inner->constant() ? int_at(inner->constant()->tensor()) : 1;
  const bool is_multiple = factor > 1 && floor_div(size, factor) * factor == size;
  if (!is_multiple && !differ(size, 1)) {
    sizes = op("Where", {op("Equal", {size_of(x, axis), ints({1})}), ints({1, 1}), sizes});
  }
  return resize_pair(wider, axis, sizes);
}

Edge* Builder::merge_axes(Edge* x, size_t axis) {
  Edge* sizes = concat({op("Mul", {size_of(x, axis), size_of(x, axis + 1)}), ints({1})});
  return squeeze(resize_pair(x, axis, sizes), {static_cast<int64_t>(axis) + 1});
}

}  // namespace tenspeed::passes
