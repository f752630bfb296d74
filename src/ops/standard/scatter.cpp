#include <algorithm>
#include <vector>

#include "ops/support/binary.h"
#include "ops/support/element_indexing.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/scalar_math.h"

namespace tenspeed {
namespace {

enum class Reduction { None, Add, Mul, Max, Min, Mean };

Reduction reduction_of(const Operation& operation) {
  return get_choice<Reduction>(operation, "reduction", {"none", "add", "mul", "max", "min", "mean"});
}

void require_updates(Inference& node, const Dims& expected) {
  reduction_of(node.op);
  expect_dtype(node, 2, "the updates", {node.dtype(0)});
  expect_dims(node, 2, "the updates", expected);
}

void scatter_elements_shapes(Inference& node) {
  require_element_indices(node);
  require_updates(node, node.dims(1));
  same_dims_as_input(node);
}

void scatter_nd_shapes(Inference& node) {
  if (const std::optional<Dims> selection = tuple_selection_dims(node, 0)) require_updates(node, *selection);
  same_dims_as_input(node);
}

/// Calls `visit(position, offset, count)` for each run of updates, in order.
template <class Visit>
void for_each_update(const Call& call, Visit visit) {
  const Shape& data = call.input(0).shape();
  if (call.op.is("ScatterND")) return for_each_indexed_block(data, call.input(1), 0, visit);
  for_each_indexed_element(call.op, data, call.input(1), [&](int64_t i, int64_t offset) { visit(i, offset, 1); });
}

BinaryRow row_of(Reduction reduction, DType dtype) {
  constexpr auto kTypes = kNumbers | kBool;
  if (reduction == Reduction::Add) return row_for(kTypes, dtype, scalar::kAdd);
  if (reduction == Reduction::Mul) return row_for(kTypes, dtype, scalar::kMultiply);
  return reduction == Reduction::Max ? row_for(kTypes, dtype, scalar::kMax) : row_for(kTypes, dtype, scalar::kMin);
}

/// `Total` is wide enough for any sum. Integers round down.
template <class Total, class T>
void average_updates(const Call& call, const Tensor& updates, Tensor& y) {
  const Tensor wide_updates = convert(updates, kDTypeOf<T>);
  Tensor wide = convert(y, kDTypeOf<T>);
  const T* update = wide_updates.data<T>();
  T* means = wide.data<T>();
  std::vector<Total> totals(means, means + y.size());
  std::vector<int64_t> counts(totals.size(), 1);
  for_each_update(call, [&](int64_t position, int64_t offset, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      totals[offset + i] += update[position + i];
      ++counts[offset + i];
    }
  });
  for (size_t i = 0; i < totals.size(); ++i) {
    const Total mean = totals[i] / counts[i];
    means[i] = static_cast<T>(std::is_integral_v<T> && mean * counts[i] > totals[i] ? mean - 1 : mean);
  }
  if (wide.dtype() != y.dtype()) convert_into(wide, y);
}

void reduce_updates(const Call& call, Reduction reduction, const Tensor& updates, Tensor& y) {
  if (reduction == Reduction::Mean) {
    if (is_floating(y.dtype())) return average_updates<long double, double>(call, updates, y);
    require(is_integer(y.dtype()), "only numbers have a mean, got {}", y.dtype());
    if (y.dtype() == DType::UInt64) return average_updates<__int128_t, uint64_t>(call, updates, y);
    return average_updates<__int128_t, int64_t>(call, updates, y);
  }
  const BinaryRow row = row_of(reduction, y.dtype());
  const size_t size = size_of(y.dtype());
  for_each_update(call, [&](int64_t position, int64_t offset, int64_t count) {
    std::byte* target = storage<std::byte>(y) + offset * size;
    row(target, 1, storage<std::byte>(updates) + position * size, 1, target, count);
  });
}

void scatter(Call& call) {
  const Tensor& updates = call.input(2);
  Tensor& y = call.output();
  const Reduction reduction = reduction_of(call.op);
  copy_all(call.input(0), y);
  if (updates.size() == 0) return;
  if (reduction == Reduction::None) {
    dispatch_storage(y.dtype(), [&]<class T>() {
      for_each_update(call, [&](int64_t position, int64_t offset, int64_t count) {
        std::copy_n(storage<T>(updates) + position, count, storage<T>(y) + offset);
      });
    });
  } else if (is_floating(y.dtype()) && bit_width(y.dtype()) < 32) {
    // Not `Schema::widen`, which would slow the plain copy above too.
    Tensor wide = convert(y, DType::Float32);
    reduce_updates(call, reduction, convert(updates, DType::Float32), wide);
    convert_into(wide, y);
  } else {
    reduce_updates(call, reduction, updates, y);
  }
}

bool is_circular(const Operation& operation) { return choice_index(operation, "mode", {"linear", "circular"}) == 1; }

void tensor_scatter_shapes(Inference& node) {
  is_circular(node.op);
  require_same_dtype(node, 0, 1);
  const Dims& cache = node.dims(0);
  const size_t axis = resolve_axis(node.op.get_int("axis", -2), node.rank(0));
  require(axis != 0, "the sequence axis must not be the batch axis");
  Dims update = cache;
  update[axis] = Dim::unknown();
  expect_dims(node, 1, "the update", update);
  const Dim room = cache[axis] - node.dims(1)[axis];
  require(!room.is_constant() || room.value() >= 0, "the update {} is longer than the cache {}", node.dims(1), cache);
  expect_indices(node, 2);
  expect_dims(node, 2, "write_indices", {cache[0]});
  same_dims_as_input(node);
}

void tensor_scatter(Call& call) {
  const Tensor& update = call.input(1);
  Tensor& y = call.output();
  const size_t axis = resolve_axis(call.op.get_int("axis", -2), y.rank());
  const auto [outer, size, inner] = AxisSpan(y.shape(), axis);
  const int64_t length = update.shape()[axis];
  const bool circular = is_circular(call.op);
  copy_all(call.input(0), y);
  for (int64_t i = 0; i < outer; ++i) {
    int64_t first = call.has_input(2) ? Indices(call.input(2))[i / (outer / y.shape()[0])] : 0;
    if (circular) first = (first % size + size) % size;
    require(circular || (first >= 0 && first <= size - length), "{} positions from {} on do not fit in a cache of {}",
            length, first, size);
    const int64_t head = std::min(length, size - first);
    copy_run(update, i * length * inner, y, (i * size + first) * inner, head * inner);
    copy_run(update, (i * length + head) * inner, y, i * size * inner, (length - head) * inner);
  }
}

}  // namespace

void register_scatter(OpRegistry& ops) {
  ops.add("Scatter",
          {.since = 9, .inputs = {3}, .attributes = "axis", .shapes = scatter_elements_shapes, .compute = scatter});
  ops.add("ScatterElements", {.since = 11,
                              .inputs = {3},
                              .attributes = "axis reduction",
                              .shapes = scatter_elements_shapes,
                              .compute = scatter});
  ops.add("ScatterND",
          {.since = 11, .inputs = {3}, .attributes = "reduction", .shapes = scatter_nd_shapes, .compute = scatter});
  ops.add("TensorScatter", {.since = 24,
                            .inputs = {2, 3},
                            .attributes = "axis mode",
                            .shapes = tensor_scatter_shapes,
                            .compute = tensor_scatter});
}

}  // namespace tenspeed
