// The operators that find the largest or smallest elements.

#include <utility>

#include "ops/registry.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"
#include "ops/support/scalar_math.h"

namespace tenspeed {
namespace {

void arg_shapes(Inference& node) {
  Dims dims = node.dims(0);
  const size_t axis = resolve_axis(node.op.get_int("axis", 0), node.rank(0));
  const bool is_empty_axis = std::exchange(dims[axis], 1) == 0;
  require(!is_empty_axis || !differ(product(dims), 0), "axis {} of {} has no element to choose", axis, node.dims(0));
  if (!node.op.get_bool("keepdims", true)) dims.erase(dims.begin() + axis);
  node.set_dims(0, std::move(dims));
}

/// NaN beats every number, as it does in ReduceMax and ReduceMin.
template <bool kLargest, class T>
int64_t best_position(const T* x, int64_t length, int64_t step, bool prefers_last) {
  const int64_t direction = prefers_last ? -1 : 1;
  int64_t best = prefers_last ? length - 1 : 0;
  T best_value = x[best * step];
  for (int64_t i = best; i >= 0 && i < length; i += direction) {
    const T value = x[i * step];
    if (scalar::is_nan(value)) return i;
    if (kLargest ? value > best_value : value < best_value) {
      best = i;
      best_value = value;
    }
  }
  return best;
}

template <bool kLargest>
void arg_best(Call& call) {
  const Tensor& input = call.input(0);
  const AxisSpan span(input.shape(), resolve_axis(call.op.get_int("axis", 0), input.rank()));
  const bool prefers_last = call.op.get_bool("select_last_index");
  auto* y = call.output().data<int64_t>();
  dispatch(kNumbers, input.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    for (int64_t outer = 0; outer < span.outer; ++outer, x += span.size * span.inner) {
      for (int64_t i = 0; i < span.inner; ++i)
        *y++ = best_position<kLargest>(x + i, span.size, span.inner, prefers_last);
    }
  });
}

void top_k_shapes(Inference& node) {
  Dims dims = node.dims(0);
  const size_t axis = resolve_axis(node.op.get_int("axis", -1), node.rank(0));
  const Dim k = node.has_input(1) ? scalar_of(node, 1, "k") : node.op.get_int("k");
  require(!k.is_constant() || (k.value() >= 0 && (!dims[axis].is_constant() || k.value() <= dims[axis].value())),
          "k must be from 0 to {}, got {}", dims[axis], k);
  dims[axis] = k;
  node.set_dims(0, dims);
  node.set_dims(1, dims);
}

/// A heap sort that works in the output's indices, so that it needs no other memory. The root is the worst so far.
template <class T>
class TopPositions {
 public:
  TopPositions(const T* x, int64_t* positions, int64_t step, bool largest)
      : x_(x), positions_(positions), step_(step), largest_(largest) {}

  void select(int64_t length, int64_t k) {
    for (int64_t i = 0; i < k; ++i) slot(i) = i;
    for (int64_t i = k / 2; i-- > 0;) sink(i, k);
    for (int64_t i = k; i < length; ++i) {
      if (!ranks_before(i, slot(0))) continue;
      slot(0) = i;
      sink(0, k);
    }
    for (int64_t size = k; size-- > 1;) {
      std::swap(slot(0), slot(size));
      sink(0, size);
    }
  }

 private:
  int64_t& slot(int64_t i) { return positions_[i * step_]; }

  bool ranks_before(int64_t a, int64_t b) const {
    if (scalar::sorts_before(x_[a * step_], x_[b * step_])) return !largest_;
    return scalar::sorts_before(x_[b * step_], x_[a * step_]) ? largest_ : a < b;
  }

  void sink(int64_t parent, int64_t size) {
    for (int64_t child = 2 * parent + 1; child < size; parent = child, child = 2 * parent + 1) {
      if (child + 1 < size && ranks_before(slot(child), slot(child + 1))) ++child;
      if (!ranks_before(slot(parent), slot(child))) return;
      std::swap(slot(parent), slot(child));
    }
  }

  const T* x_;
  int64_t* positions_;
  int64_t step_;
  bool largest_;
};

void top_k(Call& call) {
  const Tensor& input = call.input(0);
  const size_t axis = resolve_axis(call.op.get_int("axis", -1), input.rank());
  const AxisSpan span(input.shape(), axis);
  const int64_t k = call.output().shape()[axis];
  const bool largest = call.op.get_bool("largest", true);
  dispatch(kNumbers, input.dtype(), [&]<class T>() {
    for (int64_t outer = 0; outer < span.outer; ++outer) {
      for (int64_t inner = 0; inner < span.inner; ++inner) {
        const T* x = input.data<T>() + outer * span.size * span.inner + inner;
        T* values = call.output(0).data<T>() + outer * k * span.inner + inner;
        int64_t* positions = call.output(1).data<int64_t>() + outer * k * span.inner + inner;
        TopPositions<T>(x, positions, span.inner, largest).select(span.size, k);
        for (int64_t i = 0; i < k; ++i) values[i * span.inner] = x[positions[i * span.inner] * span.inner];
      }
    }
  });
}

}  // namespace

void register_ranking(OpRegistry& ops) {
  Schema arg{.attributes = "axis keepdims select_last_index",
             .types = outputs_are<DType::Int64>,
             .shapes = arg_shapes,
             .compute = arg_best<true>,
             .widen = true};
  ops.add("ArgMax", arg);
  arg.compute = arg_best<false>;
  ops.add("ArgMin", arg);

  Schema top{.outputs = {2},
             .attributes = "axis k",
             .types = [](Inference& node) { node.set_dtype(1, DType::Int64); },
             .shapes = top_k_shapes,
             .compute = top_k,
             .widen = true};
  ops.add("TopK", top);
  top.since = 10;
  top.inputs = {2};
  top.attributes = "axis largest sorted";
  top.shape_inputs = {1};
  ops.add("TopK", top);
}

}  // namespace tenspeed
