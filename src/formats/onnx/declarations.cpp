#include "formats/onnx/declarations.h"

namespace tenspeed::onnx {

DeclaredType declare(const TypeInfo& known) {
  if (known.dtype == DType::Undefined) return {};
  DeclaredType type{DeclaredType::Kind::Tensor, known.dtype};
  if (!known.dims) return type;
  std::vector<DeclaredDim>& shape = type.shape.emplace();
  for (const Dim& dim : *known.dims) shape.push_back(dim.is_constant() ? DeclaredDim{dim.value()} : DeclaredDim{});
  return type;
}

DeclaredType complete(const DeclaredType& declared, const TypeInfo& known) {
  const bool lacks_rank = declared.kind == DeclaredType::Kind::Tensor && !declared.shape;
  const bool lacks_something = lacks_rank || declared.kind == DeclaredType::Kind::Unknown;
  return lacks_something && known.dtype != DType::Undefined ? declare(known) : declared;
}

// ONNX Runtime refuses a Loop whose body does not declare the shapes of its counter and its condition.
TypeInfo subgraph_input_type(const Node& node, const Graph& subgraph, size_t index) {
  const TypeInfo& known = subgraph.inputs()[index]->type;
  if (!node.operation.is("Loop") || index > 1) return known;
  if (index == 0) return {DType::Int64, known.dims.value_or(Dims{})};
  const Edge* condition = node.input(1);
  const bool is_given = condition != nullptr && node.inputs().size() - node.capture_count > 1;
  return {DType::Bool, is_given && condition->type.dims ? *condition->type.dims : Dims{}};
}

}  // namespace tenspeed::onnx
