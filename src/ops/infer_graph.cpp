#include "ops/infer_graph.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "ops/inference.h"
#include "ops/support/modified_attention.h"
#include "ops/symbol_ids.h"

namespace tenspeed {
namespace {

template <class Visit>
void for_each_node(const Graph& graph, const Visit& visit) {
  for (const Node* node : graph.nodes()) {
    visit(*node);
    for (const Subgraph& subgraph : node->subgraphs) for_each_node(*subgraph.graph, visit);
  }
}

bool lists(std::string_view names, std::string_view name) {
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    if (names.substr(start, end - start) == name) return true;
    start = end + 1;
  }
  return false;
}

void check_count(size_t count, const Arity& arity, std::string_view what) {
  if (count >= arity.least && count <= arity.most) return;
  const std::string expected = arity.most == arity.least   ? format("{}", arity.least)
                               : arity.most == Arity::kAny ? format("at least {}", arity.least)
                                                           : format("{} to {}", arity.least, arity.most);
  fail(ErrorCode::InvalidGraph, "expected {} {}, got {}", expected, what, count);
}

void check_against_schema(const Node& node) {
  const Schema& schema = schema_of(node.operation);
  check_count(node.inputs().size() - node.capture_count, schema.inputs, "inputs");
  check_count(node.outputs().size(), schema.outputs, "outputs");
  for (size_t i = 0; i < schema.inputs.least; ++i) {
    if (node.input(i) == nullptr) fail(ErrorCode::InvalidGraph, "input {} cannot be omitted", i);
  }
  const auto check_attribute = [&](std::string_view name) {
    // Names with two underscores first are tools' private notes.
    if (lists(schema.attributes, name) || name.starts_with("__")) return;
    fail(ErrorCode::InvalidGraph, "attribute '{}' is unknown in opset {}; the known ones are: {}", name,
         node.operation.opset, schema.attributes.empty() ? "none" : schema.attributes);
  };
  for (const auto& attribute : node.operation.attributes) check_attribute(attribute.first);
  for (const Subgraph& subgraph : node.subgraphs) check_attribute(subgraph.attribute);
}

void name_unknowns(TypeInfo& type) {
  if (type.dims) {
    for (Dim& dim : *type.dims) {
      if (dim.is_unknown() || (dim.is_constant() && dim.value() < 0)) dim = Dim::size_symbol(new_symbol_id());
    }
  }
  if (type.contents) {
    for (Dim& element : *type.contents) {
      if (element.is_unknown()) element = Dim::symbol(new_symbol_id());
    }
  }
}

TypeInfo either(const TypeInfo& a, const TypeInfo& b) {
  if (a.dtype != b.dtype) return {};
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return {a.dtype};
  Dims dims = *a.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != (*b.dims)[axis]) dims[axis] = Dim::unknown();
  }
  return {a.dtype, dims};
}

/// `own` has the types of the inputs that are not captured.
void infer_body(const Node& node, Graph& body, const std::vector<TypeInfo>& own) {
  const std::vector<Edge*>& inputs = body.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i]->type = i < own.size() ? own[i] : node.input(node.inputs().size() - (inputs.size() - i))->type;
  }
  infer_types(body);
}

/// The positions among a body's own inputs of the values that are carried from turn to turn.
struct Carried {
  size_t first = 0;
  size_t end = 0;
};

Carried carried_by(const Node& node, size_t own_inputs) {
  if (node.operation.is("Loop")) return {2, own_inputs};
  if (!node.operation.is("Scan")) return {};
  return {0, own_inputs - std::min<size_t>(own_inputs, node.operation.get_int("num_scan_inputs", 0))};
}

/// What one of a body's own inputs is in the first turn.
TypeInfo first_turn_type(const Node& node, const Graph& body, size_t index, const Carried& carried) {
  const Operation& op = node.operation;
  const TypeInfo& declared = body.inputs()[index]->type;
  if (op.is("SequenceMap")) return {declared.dtype};
  if (op.type == "FlexAttention") return {score_type(op, node.input(0)->type.dtype), Dims(4, Dim::unknown())};
  // As in ONNX Runtime, the counter is a vector for a body that declares it so.
  if (op.is("Loop") && index == 0) return {DType::Int64, Dims(declared.dims && declared.dims->size() == 1 ? 1 : 0, 1)};
  if (op.is("Loop") && index == 1) return {DType::Bool};
  const bool is_batched = op.is("Scan") && op.opset < 9;
  const size_t outer = is_batched ? index + 1 : index;
  const Edge* source = outer + node.capture_count < node.inputs().size() ? node.input(outer) : nullptr;
  if (source == nullptr) return {};
  if (is_batched || !source->type.dims) return {source->type.dtype};
  Dims dims = *source->type.dims;
  if (index < carried.end) return {source->type.dtype, dims};
  const std::span<const int64_t> axes = op.get_ints("scan_input_axes");
  const int64_t axis = index - carried.end < axes.size() ? axes[index - carried.end] : 0;
  if (axis < -std::ssize(dims) || axis >= std::ssize(dims)) return {source->type.dtype};
  dims.erase(dims.begin() + resolve_axis(axis, std::ssize(dims)));
  return {source->type.dtype, dims};
}

/// Forgets what the next turn's value contradicts. Returns whether there was any such thing.
bool widen(TypeInfo& assumed, const TypeInfo& next) {
  const auto facts_in = [](const std::optional<Dims>& dims) {
    return dims ? 1 + std::ranges::count(*dims, false, &Dim::is_unknown) : 0;
  };
  const auto before = facts_in(assumed.dims);
  assumed.dims = either(assumed, next).dims;
  return facts_in(assumed.dims) != before;
}

bool holds_a_loop(const Graph& graph) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) { found |= node.operation.is("Loop") || node.operation.is("Scan"); });
  return found;
}

/// A carried value may change its shape. What holds in the first turn, and in the next one whenever it holds in this
/// one, holds in all.
void infer_subgraph(const Node& node, Graph& body) {
  std::vector<TypeInfo> own(body.inputs().size() - node.capture_count);
  const Carried carried = carried_by(node, own.size());
  for (size_t i = 0; i < own.size(); ++i) own[i] = first_turn_type(node, body, i, carried);
  // Trying again at each level of nested loops would take exponential time.
  const int attempts = carried.first < carried.end && !holds_a_loop(body) ? 3 : 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    infer_body(node, body, own);
    bool widened = false;
    for (size_t i = carried.first; i < carried.end; ++i) {
      const size_t output = node.operation.is("Loop") ? i - 1 : i;
      widened |= widen(own[i], output < body.outputs().size() ? body.outputs()[output]->type : TypeInfo());
    }
    if (!widened) return;
  }
  for (size_t i = carried.first; i < carried.end; ++i) own[i].dims.reset();
  infer_body(node, body, own);
}

void infer_control_flow(Node& node, std::span<TypeInfo> outputs) {
  for (const Subgraph& subgraph : node.subgraphs) infer_subgraph(node, *subgraph.graph);
  const auto result = [&](std::string_view attribute, size_t i) {
    const std::vector<Edge*>& results = node.subgraph(attribute).outputs();
    return i < results.size() ? results[i]->type : TypeInfo();
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.operation.is("If")) outputs[i] = either(result("then_branch", i), result("else_branch", i));
    if (node.operation.is("Loop")) outputs[i] = {result("body", i + 1).dtype};
    if (node.operation.is("Scan")) outputs[i] = {result("body", i).dtype};
    if (node.operation.type == "FlexAttention") outputs[i] = {node.input(0)->type.dtype, Dims(4, Dim::unknown())};
  }
}

void apply_rules(const Node& node, std::span<TypeInfo> outputs) {
  std::vector<Inference::Input> inputs(node.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Edge* edge = node.input(i)) inputs[i] = {.type = &edge->type, .constant = edge->constant().get()};
  }
  Inference(node.operation, inputs, outputs).apply(schema_of(node.operation));
}

}  // namespace

std::vector<std::string> unknown_operators(const Graph& graph) {
  std::set<std::string> names;
  for_each_node(graph, [&](const Node& node) {
    if (node.body || find_schema(node.operation) != nullptr) return;
    names.insert(format("{} (opset {})", node.operation, node.operation.opset));
  });
  return {names.begin(), names.end()};
}

void validate(const Graph& graph) {
  if (const std::vector<std::string> unknown = unknown_operators(graph); !unknown.empty()) {
#ifdef TENSPEED_REDUCED
    fail(ErrorCode::NotImplemented, "the model uses operators that are missing from this reduced build: {}",
         join(unknown, ", "));
#else
    fail(ErrorCode::NotImplemented, "the model uses operators that are not implemented: {}", join(unknown, ", "));
#endif
  }
  for_each_node(graph, [](const Node& node) {
    try {
      if (!node.body) check_against_schema(node);
    } catch (...) {
      rethrow_at(to_string(node));
    }
  });
}

void infer_types(Node& node) {
  if (node.body) return;
  std::vector<TypeInfo> outputs(node.outputs().size());
  try {
    node.subgraphs.empty() ? apply_rules(node, outputs) : infer_control_flow(node, outputs);
  } catch (const Error&) {
    for (TypeInfo& output : outputs) output = {output.dtype};
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    name_unknowns(outputs[i]);
    if (Edge* edge = node.output(i)) edge->type = std::move(outputs[i]);
  }
}

void infer_types(Graph& graph) {
  for (Edge* input : graph.inputs()) name_unknowns(input->type);
  for (Node* node : graph.nodes()) infer_types(*node);
}

}  // namespace tenspeed
