#include "session/custom_operator.h"

#include <algorithm>

#include "ops/custom_kernel.h"

namespace tenspeed {
namespace {

struct Overload {
  std::shared_ptr<const CustomOperator> definition;
  CustomOperator::Compute compute;
};

bool takes(const CustomOperator& definition, const Call& call) {
  for (size_t i = 0; i < definition.input_types.size(); ++i) {
    const DType wanted = definition.input_types[i];
    if (call.has_input(i) && wanted != DType::Undefined && call.value(i).dtype() != wanted) return false;
  }
  return true;
}

void compute(const std::vector<Overload>& overloads, Call& call) {
  for (const Overload& overload : overloads) {
    if (takes(*overload.definition, call)) return overload.compute(call);
  }
  std::vector<DType> given;
  for (size_t i = 0; i < call.input_count(); ++i)
    given.push_back(call.has_input(i) ? call.value(i).dtype() : DType::Undefined);
  fail(ErrorCode::InvalidArgument, "the custom operator takes ({}), got ({})",
       join(overloads[0].definition->input_types, ", "), join(given, ", "));
}

/// Those on which all the overloads agree.
std::vector<DType> output_types(const std::vector<Overload>& overloads, size_t count) {
  std::vector<DType> types = overloads[0].definition->output_types;
  types.resize(count);
  for (const Overload& overload : overloads) {
    const std::vector<DType>& own = overload.definition->output_types;
    for (size_t i = 0; i < count; ++i) {
      if (i >= own.size() || own[i] != types[i]) types[i] = DType::Undefined;
    }
  }
  return types;
}

void attach(Node& node, std::span<const std::shared_ptr<const CustomOperator>> operators) try {
  const Operation& operation = node.operation;
  std::vector<Overload> overloads;
  for (const std::shared_ptr<const CustomOperator>& definition : operators) {
    if (definition->domain != operation.domain || definition->type != operation.type) continue;
    if (operation.opset < definition->first_opset || operation.opset > definition->last_opset) continue;
    require(node.subgraphs.empty(), "a custom operator cannot have a subgraph");
    overloads.push_back({definition, definition->create_kernel(node)});
  }
  if (overloads.empty()) return;
  attach_custom_kernel(node.operation, {output_types(overloads, node.outputs().size()),
                                        [overloads](Call& call) { compute(overloads, call); }});
} catch (...) {
  rethrow_at(to_string(node));
}

}  // namespace

void attach_custom_operators(Graph& graph, std::span<const std::shared_ptr<const CustomOperator>> operators) {
  if (operators.empty()) return;
  for (Node* node : graph.nodes()) {
    attach(*node, operators);
    for (const Subgraph& subgraph : node->subgraphs) attach_custom_operators(*subgraph.graph, operators);
  }
}

}  // namespace tenspeed
