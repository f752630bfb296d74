#include "formats/onnx/scope.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::onnx {
namespace {

const AttributeProto* find_attribute(const std::vector<AttributeProto>& attributes, std::string_view name) {
  const auto found = std::ranges::lower_bound(attributes, name, {}, &AttributeProto::name);
  return found != attributes.end() && found->name == name ? &*found : nullptr;
}

}  // namespace

Edge* Target::import(Edge* edge, const Target& owner) {
  if (edge == nullptr || &owner == this) return edge;
  if (edge->constant()) {
    Edge*& own = outer_constants_[edge];
    if (own == nullptr) own = graph_.add_constant(edge->name, edge->constant());
    return own;
  }
  Edge* outer = outer_->import(edge, owner);
  const auto [entry, is_new] = captures_->positions.emplace(outer, captures_->edges.size());
  if (is_new) captures_->edges.push_back(outer);
  add_capture_inputs();
  return capture_inputs_[entry->second];
}

void Target::add_capture_inputs() {
  while (capture_inputs_.size() < captures_->edges.size()) {
    capture_inputs_.push_back(graph_.add_input(captures_->edges[capture_inputs_.size()]->name));
  }
}

Edge* Scope::resolve(std::string_view name) const {
  if (name.empty()) return nullptr;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto slot = scope->proto.slots.find(name);
    if (slot != scope->proto.slots.end()) return target.import(scope->edges_[slot->second], scope->target);
  }
  fail(ErrorCode::InvalidGraph, "'{}' is not defined: expected an input, an initializer or a node's output", name);
}

std::optional<BoundAttribute> Scope::bind(const AttributeProto& attribute) const {
  if (attribute.reference.empty()) return BoundAttribute{attribute, *this};
  if (call == nullptr) {
    fail(ErrorCode::InvalidGraph, "attribute '{}' refers to '{}' outside a function", attribute.name,
         attribute.reference);
  }
  if (const AttributeProto* given = find_attribute(call->node.attributes, attribute.reference)) {
    if (auto bound = call->caller.bind(*given)) return bound;
  }
  const AttributeProto* fallback = find_attribute(call->function.defaults, attribute.reference);
  if (fallback == nullptr) return std::nullopt;
  if (!fallback->reference.empty() || (fallback->graph && !fallback->graph->outer_names.empty())) {
    fail(ErrorCode::InvalidGraph, "the default of attribute '{}' must not refer to anything else", fallback->name);
  }
  return BoundAttribute{*fallback, *this};
}

}  // namespace tenspeed::onnx
