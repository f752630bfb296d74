#include "passes/extended/linear.h"

#include "passes/queries.h"

namespace tenspeed::passes {

Operation Linear::operation() const {
  Operation matmul = fused_operation(fused::kMatMul);
  if (transposed) matmul.set("transB", int64_t{1});
  return matmul;
}

std::optional<Linear> linear_of(const Node& node) {
  const Operation& op = node.operation;
  if (!op.is("MatMul") && !op.is("Gemm") && !fused::is(op, fused::kMatMul)) return std::nullopt;
  if (op.get_bool("transA") || op.get_float("alpha", 1) != 1 || op.has("activation")) return std::nullopt;
  if (node.input(fused::kResidualInput) != nullptr) return std::nullopt;

  Linear linear{node.input(0), node.input(1), node.input(fused::kBiasInput), op.get_bool("transB"), {&node}};
  if (const Node* transpose = private_producer(linear.weights); transpose != nullptr && swaps_last_axes(*transpose)) {
    linear.weights = transpose->input(0);
    linear.transposed = !linear.transposed;
    linear.nodes.insert(linear.nodes.begin(), transpose);
  }
  if (const Node* cast = private_producer(linear.weights); cast != nullptr && widens_large_matrix(*cast)) {
    linear.weights = cast->input(0);
    linear.nodes.insert(linear.nodes.begin(), cast);
  }
  if (!is_float32(linear.x) || !is_float32(node.output()) || rank_of(linear.weights) != 2) return std::nullopt;
  if (!is_float32_constant(linear.weights) && !(fused::is_half(linear.weights) && linear.weights->constant()))
    return std::nullopt;
  if (linear.bias == nullptr) return linear;
  const bool is_row = is_row_beside(linear.bias, linear.columns(), node.output());
  const float beta = op.get_float("beta", 1);
  // Exporters write a product without a bias as a Gemm with beta 0, which ignores even a NaN in C.
  if (beta == 0 && (is_row || scalar_beside(linear.bias, node.output()))) {
    linear.bias = nullptr;
  } else if (beta != 1 || !is_row) {
    return std::nullopt;
  }
  return linear;
}

}  // namespace tenspeed::passes
