#include <algorithm>

#include "ops/registry.h"
#include "ops/support/element_indexing.h"
#include "ops/support/elements.h"

namespace tenspeed {
namespace {

template <class T>
void copy_block(const T* from, int64_t count, T* to) {
  if (count == 1) {
    *to = *from;
  } else {
    std::copy_n(from, count, to);
  }
}

void gather_shapes(Inference& node) {
  expect_indices(node, 1);
  const Dims& data = node.dims(0);
  const size_t axis = resolve_axis(node.op.get_int("axis", 0), node.rank(0));
  Dims dims(data.begin(), data.begin() + axis);
  dims.append(node.dims(1).begin(), node.dims(1).end());
  dims.append(data.begin() + axis + 1, data.end());
  node.set_dims(0, std::move(dims));

  const std::optional<Dims> elements = node.contents(0);
  std::optional<Dims> picked = elements ? node.contents(1) : std::nullopt;
  if (!picked) return;
  for (Dim& index : *picked) {
    index = index.is_constant() ? (*elements)[resolve_index(index.value(), std::ssize(*elements))] : Dim::unknown();
  }
  node.set_contents(0, std::move(*picked));
}

void gather(Call& call) {
  const Tensor& data = call.input(0);
  const AxisSpan span(data.shape(), resolve_axis(call.op.get_int("axis", 0), data.rank()));
  const Indices indices(call.input(1));
  const int64_t count = call.input(1).size();
  dispatch_storage(data.dtype(), [&]<class T>() {
    const T* x = storage<T>(data);
    T* y = storage<T>(call.output());
    for (int64_t outer = 0; outer < span.outer; ++outer, x += span.size * span.inner) {
      for (int64_t i = 0; i < count; ++i, y += span.inner) {
        copy_block(x + indices.within(i, span.size) * span.inner, span.inner, y);
      }
    }
  });
}

bool gather_view(const Inference& facts, size_t /*output*/, View& view) {
  const std::optional<Shape> indices = product(facts.dims(1)) == 1 ? facts.ints(1) : std::nullopt;
  if (!indices) return false;
  const size_t axis = resolve_axis(facts.op.get_int("axis", 0), facts.rank(0));
  view.offset += resolve_index(indices->front(), facts.dims(0)[axis].value()) * view.strides[axis];
  if (facts.rank(1) == 0) view.strides.erase(view.strides.begin() + axis);
  return true;
}

void gather_elements_shapes(Inference& node) {
  require_element_indices(node);
  node.set_dims(0, node.dims(1));
}

void gather_elements(Call& call) {
  const Tensor& data = call.input(0);
  dispatch_storage(data.dtype(), [&]<class T>() {
    const T* x = storage<T>(data);
    T* y = storage<T>(call.output());
    for_each_indexed_element(call.op, data.shape(), call.input(1),
                             [=](int64_t i, int64_t offset) { y[i] = x[offset]; });
  });
}

void gather_nd_shapes(Inference& node) {
  if (auto dims = tuple_selection_dims(node, node.op.get_int("batch_dims", 0))) node.set_dims(0, std::move(*dims));
}

void gather_nd(Call& call) {
  const Tensor& data = call.input(0);
  dispatch_storage(data.dtype(), [&]<class T>() {
    const T* x = storage<T>(data);
    T* y = storage<T>(call.output());
    for_each_indexed_block(
        data.shape(), call.input(1), call.op.get_int("batch_dims", 0),
        [=](int64_t position, int64_t offset, int64_t count) { copy_block(x + offset, count, y + position); });
  });
}

}  // namespace

void register_gather(OpRegistry& ops) {
  ops.add("Gather",
          {.inputs = {2}, .attributes = "axis", .shapes = gather_shapes, .compute = gather, .view = gather_view});
  ops.add(
      "GatherElements",
      {.since = 11, .inputs = {2}, .attributes = "axis", .shapes = gather_elements_shapes, .compute = gather_elements});
  ops.add("GatherND",
          {.since = 11, .inputs = {2}, .attributes = "batch_dims", .shapes = gather_nd_shapes, .compute = gather_nd});
}

}  // namespace tenspeed
