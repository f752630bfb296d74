#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

void det_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 2);
  const Dims& x = node.dims(0);
  require(!differ(x[x.size() - 2], x.back()), "the matrices must be square, got {}", x);
  node.set_dims(0, Dims(x.begin(), x.end() - 2));
}

/// Gaussian elimination with partial pivoting, in place.
double eliminate(double* matrix, int64_t n) {
  double result = 1;
  for (int64_t k = 0; k < n; ++k) {
    double* top = matrix + k * n;
    double* pivot = top;
    for (double* row = top + n; row < matrix + n * n; row += n) {
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    if (pivot[k] == 0) return 0;
    result *= pivot == top ? pivot[k] : -pivot[k];
    if (pivot != top) std::swap_ranges(top, top + n, pivot);
    for (double* row = top + n; row < matrix + n * n; row += n) {
      const double factor = row[k] / top[k];
      for (int64_t j = k + 1; j < n; ++j) row[j] -= factor * top[j];
    }
  }
  return result;
}

void det(Call& call) {
  Tensor x(DType::Float64, call.input(0).shape());
  convert_into(call.input(0), x);
  const int64_t n = x.shape().back();
  Tensor y(DType::Float64, call.output().shape());
  for (int64_t i = 0; i < y.size(); ++i) y.data<double>()[i] = eliminate(x.data<double>() + i * n * n, n);
  convert_into(y, call.output());
}

}  // namespace

void register_determinant(OpRegistry& ops) { ops.add("Det", {.since = 11, .shapes = det_shapes, .compute = det}); }

}  // namespace tenspeed
