#include <algorithm>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

void trilu_shapes(Inference& node) {
  expect_least_rank(node, 0, "the input", 2);
  expect_dtype(node, 1, "k", {DType::Int64});
  expect_one_element(node, 1, "k");
  same_dims_as_input(node);
}

void trilu(Call& call) {
  const Tensor& input = call.input(0);
  const int64_t rows = input.shape()[input.rank() - 2];
  const int64_t columns = input.shape().back();
  const int64_t shift = std::clamp(call.has_input(1) ? int_at(call.input(1)) : 0, -rows, columns);
  const bool upper = call.op.get_bool("upper", true);
  dispatch_storage(input.dtype(), [&]<class T>() {
    const T* x = storage<T>(input);
    T* y = storage<T>(call.output());
    for (int64_t row = 0; row < input.size() / columns; ++row, x += columns, y += columns) {
      const int64_t diagonal = row % rows + shift;
      const int64_t first = upper ? std::clamp<int64_t>(diagonal, 0, columns) : 0;
      const int64_t end = upper ? columns : std::clamp<int64_t>(diagonal + 1, 0, columns);
      std::fill(y, y + first, T{});
      std::copy(x + first, x + end, y + first);
      std::fill(y + end, y + columns, T{});
    }
  });
}

}  // namespace

void register_trilu(OpRegistry& ops) {
  ops.add("Trilu", {.since = 14, .inputs = {1, 2}, .attributes = "upper", .shapes = trilu_shapes, .compute = trilu});
}

}  // namespace tenspeed
