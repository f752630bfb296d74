#include "diagnose/check/cut.h"

#include <algorithm>
#include <unordered_set>

#include "formats/onnx/unique_names.h"
#include "ops/infer_graph.h"
#include "quantize/graph_editing.h"

namespace tenspeed::diagnose {
namespace {

using Kind = DeclaredType::Kind;

DeclaredType holding(Kind kind, DType dtype, DeclaredType element) {
  return {kind, dtype, std::nullopt, std::make_shared<const DeclaredType>(std::move(element))};
}

void leave_sizes_open(DeclaredType& type, const TypeInfo& known) {
  if (!type.shape) return;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    const bool has_rank = known.dims && known.dims->size() == type.shape->size();
    if (!has_rank || !(*known.dims)[axis].is_constant()) (*type.shape)[axis].size.reset();
  }
}

}  // namespace

DeclaredType declaration_of(const Value& value) {
  switch (value.kind()) {
    case ValueKind::Tensor: {
      std::vector<DeclaredDim> dims;
      for (const int64_t size : value.tensor().shape()) dims.push_back({size});
      return {Kind::Tensor, value.dtype(), dims};
    }
    case ValueKind::Sequence: {
      const bool has_maps = !value.items().empty() && !value.items()[0].is_tensor();
      return holding(Kind::Sequence, DType::Undefined,
                     has_maps ? declaration_of(value.items()[0]) : DeclaredType{Kind::Tensor, value.dtype()});
    }
    case ValueKind::Map:
      return holding(Kind::Map, value.map_keys().dtype(), {Kind::Tensor, value.dtype()});
    case ValueKind::None:
      break;
  }
  return holding(Kind::Optional, DType::Undefined, {Kind::Tensor, DType::Float32});
}

Example cut_out(const Model& model, const Cut& cut) {
  Example piece{
      {.origin = model.origin, .metadata = {.ir_version = model.metadata.ir_version, .opsets = model.metadata.opsets}}};
  Graph& graph = *piece.model.graph;
  quantize::GraphCopier copier(graph);
  onnx::UniqueNames names;
  std::unordered_set<const Edge*> defined = {nullptr};
  std::vector<Supply> supplies;
  const auto supply = [&](const Edge* edge) {
    if (!defined.insert(edge).second || edge->constant()) return;
    DeclaredType type = declaration_of(supplies.emplace_back(cut.supply(*edge)).value);
    if (!cut.fixes_sizes) leave_sizes_open(type, edge->type);
    copier.copy_input(*edge, type_of(type));
    if (supplies.back().is_constant) return;
    piece.model.inputs.push_back({names.claim(edge->name), std::move(type)});
    piece.inputs.push_back(supplies.back().value);
  };
  for (const Node* node : cut.nodes) {
    std::ranges::for_each(node->inputs(), supply);
    copier.copy_node(*node);
    defined.insert(node->outputs().begin(), node->outputs().end());
  }
  for (const Edge* output : cut.outputs) {
    supply(output);
    copier.copy_output(*output);
    piece.model.outputs.push_back({names.claim(output->name)});
  }
  for (size_t i = supplies.size(); i-- > 0;) {
    if (!supplies[i].is_constant) continue;
    graph.replace_uses(graph.inputs()[i], graph.add_constant(graph.inputs()[i]->name, supplies[i].value.tensor()));
    graph.erase_graph_input(i);
  }
  piece.model.defaults.resize(piece.inputs.size());
  infer_types(graph);
  return piece;
}

Example cut_out(const Model& model, const Node& node, std::span<const Value* const> inputs) {
  Cut cut{.nodes = {&node}, .supply = [&](const Edge& edge) {
            return Supply{inputs[std::ranges::find(node.inputs(), &edge) - node.inputs().begin()]->clone()};
          }};
  std::ranges::copy_if(node.outputs(), std::back_inserter(cut.outputs), [](const Edge* edge) { return edge; });
  return cut_out(model, cut);
}

}  // namespace tenspeed::diagnose
