#include "passes/extended/linear.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Whether a Reshape of a matrix gives `dims` whenever it succeeds. A lone 0 that copied another size would not fit.
bool splits_rows_into(const Node& reshape, const Dims& dims) {
  if (dims == *reshape.output()->type.dims) return true;
  const auto may_be_zero = [](const Dim& dim) { return !differ(dim, 0); };
  return requested_dims(reshape) == dims && std::ranges::count_if(dims, may_be_zero) <= 1;
}

}  // namespace

/// reshape(gemm(reshape(x, [-1, k]), w, b), [..., n]) = x @ w + b, which puts the product next to its epilogue.
std::optional<Patch> unflatten_gemm(const Node& root) {
  // Add broadcasts as in NumPy from opset 7.
  if (!root.operation.is("Reshape") || root.operation.opset < 7) return std::nullopt;
  const Node* product = private_producer(root.input(0));
  std::optional<Linear> linear = product != nullptr ? linear_of(*product) : std::nullopt;
  const Node* flatten = linear ? linear->x->producer() : nullptr;
  if (flatten == nullptr || !is_one_of(*flatten, {"Reshape", "Flatten"})) return std::nullopt;
  Edge* x = flatten->input(0);
  if (rank_of(x) < 2 || !rank_of(product->output()) || !rank_of(root.output())) return std::nullopt;
  Dims dims = *x->type.dims;
  if (dims.back() != linear->depth() || rank_of(linear->bias) > dims.size()) return std::nullopt;
  dims.back() = linear->columns();
  if (!splits_rows_into(root, dims)) return std::nullopt;

  std::vector<Step> steps;
  const auto add_step = [&](std::string_view type, std::vector<Operand> inputs) -> Operand {
    steps.push_back({standard_operation(type, root), std::move(inputs)});
    return StepResult{steps.size() - 1};
  };
  Operand weights = linear->weights;
  if (fused::is_half(linear->weights)) {
    weights = add_step("Cast", {weights});
    steps.back().operation.set("to", static_cast<int64_t>(DType::Float32));
  }
  if (linear->transposed) weights = add_step("Transpose", {weights});
  const Operand result = add_step("MatMul", {x, weights});
  if (linear->bias != nullptr) add_step("Add", {result, linear->bias});
  return Patch::replace(std::move(steps), linear->nodes);
}

}  // namespace tenspeed::passes
