// Operators that map each line along one axis to a line of the same length.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

/// Before opset 13, a line of Softmax and its kin takes in all the axes from "axis" on.
bool flattens(const Operation& op) { return op.opset < 13 && !op.is("LpNormalization"); }

size_t line_axis(const Operation& op, int64_t rank) {
  return resolve_axis(op.get_int("axis", flattens(op) ? 1 : -1), rank);
}

void line_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  line_axis(node.op, node.rank(0));
  const int64_t p = node.op.get_int("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, got {}", p);
  node.set_dims(0, node.dims(0));
}

/// Calls `map(x, y, end, step)` for each line, whose elements lie at 0, `step`, ... before `end`.
template <class Map>
void map_lines(Call& call, const Map& map) {
  const Tensor& input = call.input(0);
  const size_t axis = line_axis(call.op, input.rank());
  const int64_t end = product(input.shape(), axis, input.rank());
  const int64_t step = flattens(call.op) ? 1 : end / input.shape()[axis];
  dispatch(kFloats, input.dtype(), [&]<class T>() {
    for (int64_t block = 0; block < input.size(); block += end) {
      for (int64_t at = block; at < block + step; ++at)
        map(input.data<T>() + at, call.output().data<T>() + at, end, step);
    }
  });
}

template <class T>
int64_t first_largest(const T* x, int64_t end, int64_t step) {
  int64_t best = 0;
  for (int64_t i = step; i < end; i += step) {
    if (x[i] > x[best]) best = i;
  }
  return best;
}

void softmax(Call& call) {
  map_lines(call, []<class T>(const T* x, T* y, int64_t end, int64_t step) {
    const double largest = x[first_largest(x, end, step)];
    double sum = 0;
    for (int64_t i = 0; i < end; i += step) sum += y[i] = static_cast<T>(std::exp(x[i] - largest));
    for (int64_t i = 0; i < end; i += step) y[i] = static_cast<T>(y[i] / sum);
  });
}

void log_softmax(Call& call) {
  map_lines(call, []<class T>(const T* x, T* y, int64_t end, int64_t step) {
    const int64_t best = first_largest(x, end, step);
    const double largest = x[best];
    // Leaving the largest term, which is 1, out of the sum keeps a log probability near zero accurate.
    double others = std::isfinite(largest) ? 0 : std::nan("");
    for (int64_t i = 0; i < end; i += step) others += i == best ? 0 : std::exp(x[i] - largest);
    const double log_sum = std::log1p(others);
    for (int64_t i = 0; i < end; i += step) y[i] = static_cast<T>(x[i] - largest - log_sum);
  });
}

void hardmax(Call& call) {
  map_lines(call, []<class T>(const T* x, T* y, int64_t end, int64_t step) {
    const int64_t best = first_largest(x, end, step);
    for (int64_t i = 0; i < end; i += step) y[i] = i == best ? 1 : 0;
  });
}

void lp_normalization(Call& call) {
  const bool squares = call.op.get_int("p", 2) == 2;
  map_lines(call, [&]<class T>(const T* x, T* y, int64_t end, int64_t step) {
    double sum = 0;
    for (int64_t i = 0; i < end; i += step) sum += squares ? static_cast<double>(x[i]) * x[i] : std::abs(x[i]);
    const double norm = squares ? std::sqrt(sum) : sum;
    for (int64_t i = 0; i < end; i += step) y[i] = norm == 0 ? 0 : static_cast<T>(x[i] / norm);
  });
}

}  // namespace

void register_softmax(OpRegistry& ops) {
  ops.add("Softmax", {.attributes = "axis", .shapes = line_shapes, .compute = softmax, .widen = true});
  ops.add("LogSoftmax", {.attributes = "axis", .shapes = line_shapes, .compute = log_softmax, .widen = true});
  ops.add("Hardmax", {.attributes = "axis", .shapes = line_shapes, .compute = hardmax, .widen = true});
  ops.add("LpNormalization",
          {.attributes = "axis p", .shapes = line_shapes, .compute = lp_normalization, .widen = true});
}

}  // namespace tenspeed
