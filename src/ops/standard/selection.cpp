// The operators whose output sizes depend on the elements.

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "core/memory_limit.h"
#include "ops/registry.h"
#include "ops/support/complex_parts.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"
#include "ops/support/scalar_math.h"

namespace tenspeed {
namespace {

constexpr auto kComparable = kNumbers | kBool | TypeList<std::string>();

Tensor nonzero_mask(const Tensor& x) {
  if (is_complex(x.dtype())) {
    const Tensor parts = convert(real_parts(x), DType::Bool);
    return standard("ReduceMax", {parts, Tensor::of<int64_t>({1}, {-1})}, {{"keepdims", int64_t{0}}});
  }
  if (x.dtype() != DType::String) return convert(x, DType::Bool);
  Tensor mask(DType::Bool, x.shape());
  std::ranges::transform(x.span<std::string>(), mask.data<bool>(),
                         [](const std::string& text) { return !text.empty(); });
  return mask;
}

void non_zero(Call& call) {
  const Tensor mask = nonzero_mask(call.input(0));
  const int64_t count = std::ranges::count(mask.span<bool>(), true);
  Tensor coordinates(DType::Int64, {mask.rank(), count});
  auto* column = coordinates.data<int64_t>();
  Shape index(mask.shape().size());
  for (const bool is_set : mask.span<bool>()) {
    if (is_set && !index.empty()) {
      for (int64_t axis = 0; axis < mask.rank(); ++axis) column[axis * count] = index[axis];
      ++column;
    }
    next_index(index, mask.shape());
  }
  call.set_output(0, std::move(coordinates));
}

/// The input's dims with an unknown size on the node's axis; without that attribute the input counts as flat.
Dims selected_dims(const Inference& node) {
  if (!node.op.has("axis")) return unknown_dims(1);
  Dims dims = node.dims(0);
  dims[resolve_axis(node.op.get_int("axis"), node.rank(0))] = Dim::unknown();
  return dims;
}

/// Input 0 as a row of slices.
struct Slices {
  explicit Slices(const Call& call)
      : tensor(call.op.has("axis") ? call.input(0) : call.input(0).reshaped({call.input(0).size()})),
        axis(resolve_axis(call.op.get_int("axis", 0), tensor.rank())),
        span(tensor.shape(), axis) {}

  Tensor take(const std::vector<int64_t>& positions) const {
    Shape shape = tensor.shape();
    shape[axis] = std::ssize(positions);
    Tensor taken(tensor.dtype(), shape);
    if (taken.size() == 0) return taken;
    dispatch_storage(tensor.dtype(), [&]<class T>() {
      T* y = storage<T>(taken);
      for (int64_t outer = 0; outer < span.outer; ++outer) {
        for (const int64_t position : positions) {
          y = std::copy_n(storage<T>(tensor) + (outer * span.size + position) * span.inner, span.inner, y);
        }
      }
    });
    return taken;
  }

  Tensor tensor;
  size_t axis;
  AxisSpan span;
};

void compress_shapes(Inference& node) {
  expect_dtype(node, 1, "the condition", {DType::Bool});
  expect_rank(node, 1, "the condition", 1);
  node.set_dims(0, selected_dims(node));
}

void compress(Call& call) {
  const Slices slices(call);
  const std::span<const bool> condition = call.input(1).span<bool>();
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < std::min<int64_t>(std::ssize(condition), slices.span.size); ++i) {
    if (condition[i]) positions.push_back(i);
  }
  call.set_output(0, slices.take(positions));
}

void unique_types(Inference& node) {
  for (size_t i = 1; i < node.output_count(); ++i) node.set_dtype(i, DType::Int64);
}

void unique_shapes(Inference& node) {
  const Dims& input = node.dims(0);
  node.set_dims(0, selected_dims(node));
  node.set_dims(1, unknown_dims(1));
  node.set_dims(2, {node.op.has("axis") ? input[resolve_axis(node.op.get_int("axis"), node.rank(0))] : product(input)});
  node.set_dims(3, unknown_dims(1));
}

template <class T>
bool slice_sorts_before(const Slices& slices, int64_t a, int64_t b) {
  const int64_t outers = slices.span.outer;
  const int64_t size = slices.span.size;
  const int64_t inners = slices.span.inner * (is_complex(slices.tensor.dtype()) ? 2 : 1);
  const T* x = storage<T>(slices.tensor);
  for (int64_t outer = 0; outer < outers && inners > 0; ++outer, x += size * inners) {
    for (int64_t inner = 0; inner < inners; ++inner) {
      if (scalar::sorts_before(x[a * inners + inner], x[b * inners + inner])) return true;
      if (scalar::sorts_before(x[b * inners + inner], x[a * inners + inner])) return false;
    }
  }
  return false;
}

void unique(Call& call) {
  const Slices slices(call);
  bool (*before)(const Slices&, int64_t, int64_t) = nullptr;
  dispatch(kComparable, real_parts(slices.tensor).dtype(), [&]<class T>() { before = slice_sorts_before<T>; });
  require_memory(slices.span.size, 6 * sizeof(int64_t));  // even an empty tensor's slices are listed
  std::vector<int64_t> order(slices.span.size);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return before(slices, a, b); });

  std::vector<int64_t> firsts;
  std::vector<int64_t> first_equal(order.size());
  for (const int64_t position : order) {
    if (firsts.empty() || before(slices, firsts.back(), position)) firsts.push_back(position);
    first_equal[position] = firsts.back();
  }
  if (!call.op.get_bool("sorted", true)) std::sort(firsts.begin(), firsts.end());

  std::vector<int64_t> inverse(order.size());
  std::vector<int64_t> counts(firsts.size());
  for (int64_t i = 0; i < std::ssize(firsts); ++i) inverse[firsts[i]] = i;
  for (size_t i = 0; i < inverse.size(); ++i) {
    inverse[i] = inverse[first_equal[i]];
    ++counts[inverse[i]];
  }
  call.set_output(0, slices.take(firsts));
  call.set_output(1, Tensor::of({std::ssize(firsts)}, firsts));
  call.set_output(2, Tensor::of({std::ssize(inverse)}, inverse));
  call.set_output(3, Tensor::of({std::ssize(counts)}, counts));
}

}  // namespace

void register_selection(OpRegistry& ops) {
  ops.add("NonZero", {.since = 9,
                      .types = outputs_are<DType::Int64>,
                      .shapes =
                          [](Inference& node) {
                            node.set_dims(0, {node.rank(0), Dim::unknown()});
                          },
                      .compute = non_zero,
                      .data_dependent = true});
  ops.add("Compress", {.since = 9,
                       .inputs = {2},
                       .attributes = "axis",
                       .shapes = compress_shapes,
                       .compute = compress,
                       .data_dependent = true});
  ops.add("Unique", {.since = 11,
                     .outputs = {1, 4},
                     .attributes = "axis sorted",
                     .types = unique_types,
                     .shapes = unique_shapes,
                     .compute = unique,
                     .data_dependent = true,
                     .widen = true});
}

}  // namespace tenspeed
