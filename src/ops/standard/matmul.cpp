#include <algorithm>
#include <cmath>
#include <type_traits>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/rounding.h"

namespace tenspeed {
namespace {

void expect_product_types(const Inference& node) {
  using enum DType;
  expect_dtype(node, 0, "A", {Float32, Float64, Float16, BFloat16, Int32, Int64, UInt32, UInt64});
  require_same_dtype(node);
}

void matmul_shapes(Inference& node) {
  expect_product_types(node);
  node.set_dims(0, matmul_dims(node.dims(0), node.dims(1)));
}

void matmul(Call& call) { matmul_into(call.input(0), call.input(1), call.output()); }

void gemm_shapes(Inference& node) {
  expect_product_types(node);
  if (node.op.opset < 29) expect_rank(node, 0, "A", 2);
  expect_rank(node, 1, "B", 2);
  Dims a = node.dims(0);
  Dims b = node.dims(1);
  if (node.op.get_bool("transA") && a.size() > 1) std::swap(a[a.size() - 2], a.back());
  if (node.op.get_bool("transB")) std::swap(b[0], b[1]);
  const Dims y = matmul_dims(a, b);
  expect_broadcasts_to(node, 2, "C", y);
  node.set_dims(0, y);
}

/// `alpha * product + beta * c`.
template <class T>
T blend(double alpha, T product, double beta, T c) {
  const double result = alpha * static_cast<double>(product) + beta * static_cast<double>(c);
  if constexpr (std::is_integral_v<T>) {
    // Whole factors keep the arithmetic exact.
    const auto is_whole = [](double factor) { return factor == std::trunc(factor) && std::abs(factor) < 0x1p63; };
    const auto times = [](double factor, T value) {
      return static_cast<uint64_t>(static_cast<int64_t>(factor)) * static_cast<uint64_t>(value);
    };
    if (is_whole(alpha) && is_whole(beta)) return static_cast<T>(times(alpha, product) + times(beta, c));
    const IntegerRange range = integer_range(kDTypeOf<T>);
    return std::isnan(result) ? 0 : static_cast<T>(std::clamp(result, range.lowest, range.highest));
  }
  return static_cast<T>(result);
}

void gemm(Call& call) {
  const Tensor& a = call.input(0);
  Tensor& y = call.output();
  const bool transposes_a = call.op.get_bool("transA") && a.rank() > 1;
  const bool transposes_b = call.op.get_bool("transB");
  const int64_t rows = y.rank() > 1 ? y.shape()[y.rank() - 2] : 1;
  const int64_t depth = call.input(1).shape()[transposes_b ? 1 : 0];
  const int64_t columns = y.shape().back();
  const double alpha = call.op.get_float("alpha", 1);
  const double beta = call.op.get_float("beta", 1);
  const Tensor* c = beta != 0 ? call.optional_input(2) : nullptr;
  const Shape c_shape = c != nullptr ? c->shape() : Shape();
  const Strides c_strides = broadcast_strides(c_shape, dense_strides(c_shape), y.shape());
  dispatch(kProductTypes, y.dtype(), [&]<class T>() {
    std::ranges::fill(y.span<T>(), T{0});
    for (int64_t row = 0; row * columns < y.size(); row += rows) {
      add_product<T>({rows, depth, columns},
                     {a.data<T>() + row * depth, transposes_a ? 1 : depth, transposes_a ? rows : 1},
                     {call.input(1).data<T>(), transposes_b ? 1 : columns, transposes_b ? depth : 1},
                     {y.data<T>() + row * columns, columns});
    }
    Shape index(y.rank(), 0);
    for (T& value : y.span<T>()) {
      value = blend(alpha, value, beta, c != nullptr ? c->data<T>()[offset_of(index, c_strides)] : T{0});
      next_index(index, y.shape());
    }
  });
}

void grouped_matmul_shapes(Inference& node) {
  expect_same_floats(node, 1);
  expect_dtype(node, 2, "group_indices", {DType::Int32, DType::Int64});
  expect_dtype(node, 3, "the bias", {node.dtype(0)});
  expect_rank(node, 1, "the weights", 3);
  const Dims& w = node.dims(1);
  const bool transposed = node.op.get_bool("transB");
  const Dim& columns = w[transposed ? 1 : 2];
  expect_dims(node, 0, "the input", {Dim::unknown(), w[transposed ? 2 : 1]});
  expect_dims(node, 2, "group_indices", {node.dims(0)[0], Dim::unknown()});
  expect_dims(node, 3, "the bias", {w[0], columns});
  node.set_dims(0, {node.dims(0)[0], node.dims(2)[1], columns});
}

void grouped_matmul(Call& call) {
  Tensor& y = call.output();
  const bool transposed = call.op.get_bool("transB");
  const int64_t groups = call.input(1).shape()[0];
  const int64_t depth = call.input(0).shape()[1];
  const int64_t columns = y.shape()[2];
  dispatch(kFloats, y.dtype(), [&]<class T>() {
    std::ranges::fill(y.span<T>(), T{0});
    for (int64_t i = 0; i < call.input(2).size(); ++i) {
      const int64_t group = int_at(call.input(2), i);
      require(group >= 0 && group < groups, "a group index must be between 0 and {}, got {}", groups - 1, group);
      T* row = y.data<T>() + i * columns;
      if (call.has_input(3)) std::copy_n(call.input(3).data<T>() + group * columns, columns, row);
      add_product<T>(
          {1, depth, columns}, {call.input(0).data<T>() + i / y.shape()[1] * depth, 0},
          {call.input(1).data<T>() + group * depth * columns, transposed ? 1 : columns, transposed ? depth : 1},
          {row, 0});
    }
  });
}

}  // namespace

void register_matmul(OpRegistry& ops) {
  ops.add("MatMul", {.inputs = {2}, .shapes = matmul_shapes, .compute = matmul, .widen = true});
  ops.add("Gemm", {.inputs = {2, 3},
                   .attributes = "alpha beta broadcast transA transB",
                   .shapes = gemm_shapes,
                   .compute = gemm,
                   .widen = true});
  ops.add("GroupedMatMul", {.since = 29,
                            .inputs = {3, 4},
                            .attributes = "transB",
                            .shapes = grouped_matmul_shapes,
                            .compute = grouped_matmul,
                            .widen = true});
}

}  // namespace tenspeed
