#include "passes/extended/epilogue_host.h"

#include "ops/fused_quantized.h"
#include "passes/extended/linear.h"

namespace tenspeed::passes {

std::optional<Host> integer_host_of(const Edge* edge) {
  const Node* node = private_producer(edge);
  if (node == nullptr || !fused::is_integer_product(node->operation)) return std::nullopt;
  Host host{node->operation, node->inputs(), {node}};
  host.inputs.resize(fused::kTableInput + 1);
  return host;
}

std::optional<Host> host_of(const Edge* edge) {
  const Node* node = private_producer(edge);
  if (node == nullptr || !is_float32(edge)) return std::nullopt;
  const Operation& op = node->operation;
  if (fused::is_integer_product(op)) return integer_host_of(edge);
  if (op.is("Conv") || fused::is(op, fused::kConv) || fused::is(op, fused::kMatMul)) {
    Host host{node->body ? op : fused_operation(fused::kConv), node->inputs(), {node}};
    host.operation.attributes = op.attributes;
    host.inputs.resize(fused::kResidualInput + 1);
    return host;
  }
  const std::optional<Linear> linear = linear_of(*node);
  if (!linear) return std::nullopt;
  return Host{linear->operation(), {linear->x, linear->weights, linear->bias, nullptr}, linear->nodes};
}

bool may_be_residual(const Edge* residual, const Edge* result) {
  if (rank_of(residual) == 0) return false;
  if (!rank_of(residual) || !rank_of(result)) return !residual->constant();
  return std::ranges::equal(*residual->type.dims, *result->type.dims,
                            [](const Dim& a, const Dim& b) { return !differ(a, b) && (a == 1) == (b == 1); });
}

}  // namespace tenspeed::passes
