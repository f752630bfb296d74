#include "ops/evaluate.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// A result may be this large whatever its inputs are: a megabyte of float32.
constexpr int64_t kMostFreeElements = int64_t{1} << 18;

bool can_fold(const Node& node) {
  const auto is_known = [](const Edge* input) { return input == nullptr || input->constant(); };
  if (!std::ranges::all_of(node.inputs(), is_known) || !node.subgraphs.empty()) return false;
  const Schema* schema = find_schema(node.operation);
  if (schema == nullptr || schema->shapes == nullptr || schema->random || schema->reads_shape_only) return false;
  // Quantised weights stay small, and keep their meaning for integer kernels.
  return node.operation.type != "DequantizeLinear";
}

int64_t input_elements(const Node& node) {
  std::vector<Edge*> distinct = node.inputs();
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  int64_t count = 0;
  for (const Edge* input : distinct) count += input != nullptr ? input->constant()->size() : 0;
  return count;
}

std::optional<Shape> static_shape(const Edge* edge) {
  return rank_of(edge) ? to_shape(*edge->type.dims) : std::nullopt;
}

bool has_small_results(const Node& node) {
  const int64_t given = input_elements(node);
  if (schema_of(node.operation).data_dependent) return given <= kMostFreeElements;
  int64_t room = std::max(given, kMostFreeElements);
  for (const Edge* output : node.outputs()) {
    if (output == nullptr) continue;
    const std::optional<Shape> shape = static_shape(output);
    if (!shape) return false;
    room -= element_count(*shape);
    if (room < 0) return false;
  }
  return true;
}

/// Whether the edge is read only as the weights of a product.
bool goes_to_product(const Edge* edge, std::initializer_list<std::string_view> types) {
  if (edge == nullptr || edge->uses().size() != 1) return false;
  const Use& use = edge->uses()[0];
  return is_one_of(*use.node, types) && use.input == 1 && !use.node->input(0)->constant();
}

bool prepares_weights(const Node& node) {
  if (node.operation.is("Transpose")) {
    return is_float32_constant(node.input(0)) && rank_of(node.input(0)) == 2 &&
           goes_to_product(node.output(), {"MatMul"});
  }
  if (!widens_large_matrix(node) || node.output()->uses().size() != 1) return false;
  const Node& user = *node.output()->uses()[0].node;
  return goes_to_product(user.operation.is("Transpose") ? user.output() : node.output(), {"MatMul", "Gemm"});
}

}  // namespace

Patch evaluated(const Node& root) {
  std::vector<Value> values(root.inputs().size());
  std::vector<const Value*> inputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (root.input(i) != nullptr) inputs[i] = &(values[i] = root.input(i)->constant()->tensor());
  }
  std::vector<Operand> results;
  for (const Value& result : evaluate(root.operation, inputs, root.outputs().size())) {
    results.emplace_back(result.tensor());
  }
  return Patch::forward(std::move(results));
}

std::optional<Patch> fold_constants(const Node& root) {
  if (!can_fold(root) || !has_small_results(root)) return std::nullopt;
  if (is_one_of(root, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) {
    const std::optional<Shape> shape = static_shape(root.output());
    if (shape) return Patch::forward({root.input(0)->constant()->tensor().reshaped(*shape)});
  }
  return evaluated(root);
}

std::optional<Patch> fold_constants_but_weights(const Node& root) {
  return prepares_weights(root) ? std::nullopt : fold_constants(root);
}

}  // namespace tenspeed::passes
