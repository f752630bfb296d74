#include <algorithm>

#include "ops/registry.h"
#include "ops/support/reducers.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

void cumulative_shapes(Inference& node) {
  expect_least_rank(node, 0, "the input", 1);
  const Dim axis = node.has_input(1) ? scalar_of(node, 1, "axis") : node.op.get_int("axis", 0);
  if (axis.is_constant()) resolve_axis(axis.value(), node.rank(0));
  same_dims_as_input(node);
}

/// Runs along the axis for `width` neighbouring lines at once.
template <class Reducer, class T>
void accumulate_block(const T* x, T* y, int64_t length, int64_t step, int64_t width, bool exclusive) {
  Reducer totals[reducer::kBlock];
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t j = 0; j < width; ++j) {
      const Reducer before = totals[j];
      totals[j].add(x[i * step + j]);
      y[i * step + j] = (exclusive ? before : totals[j]).result(i);
    }
  }
}

template <template <class> class Reducer, auto kTypes>
void accumulate(Call& call) {
  const Tensor& x = call.input(0);
  const int64_t axis = call.has_input(1) ? int_at(call.input(1)) : call.op.get_int("axis", 0);
  const AxisSpan span(x.shape(), resolve_axis(axis, x.rank()));
  const bool exclusive = call.op.get_bool("exclusive");
  const bool reverse = call.op.get_bool("reverse");
  dispatch(kTypes, x.dtype(), [&]<class T>() {
    for (int64_t outer = 0; outer < span.outer; ++outer) {
      for (int64_t first = 0; first < span.inner; first += reducer::kBlock) {
        const int64_t offset = (outer * span.size + (reverse ? span.size - 1 : 0)) * span.inner + first;
        accumulate_block<Reducer<T>>(x.data<T>() + offset, call.output().data<T>() + offset, span.size,
                                     reverse ? -span.inner : span.inner, std::min(reducer::kBlock, span.inner - first),
                                     exclusive);
      }
    }
  });
}

}  // namespace

void register_cumulative(OpRegistry& ops) {
  constexpr auto kTypes = kFloats | TypeList<int32_t, int64_t, uint32_t, uint64_t>();
  Schema schema{.since = 11,
                .inputs = {2},
                .attributes = "exclusive reverse",
                .shapes = cumulative_shapes,
                .compute = accumulate<reducer::Sum, kTypes>,
                .widen = true};
  ops.add("CumSum", schema);
  schema.since = 26;
  schema.compute = accumulate<reducer::Product, kTypes>;
  ops.add("CumProd", schema);
  ops.add("LogCumSumExp", {.since = 29,
                           .attributes = "axis",
                           .shapes = cumulative_shapes,
                           .compute = accumulate<reducer::LogSumExp, kFloats>,
                           .widen = true});
}

}  // namespace tenspeed
