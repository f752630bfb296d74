#include <algorithm>

#include "ops/support/binary.h"
#include "ops/support/reducers.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"
#include "ops/support/symbolic_math.h"

namespace tenspeed {
namespace {

using AxisFlags = SmallVector<bool, 16>;

AxisFlags reduced_axes(const Operation& operation, const Shape& axes, int64_t rank) {
  AxisFlags reduced(rank, axes.empty() && !operation.get_bool("noop_with_empty_axes"));
  for (const int64_t axis : axes) reduced[resolve_axis(axis, rank)] = true;
  return reduced;
}

void reduce_shapes(Inference& node) {
  const Dims& input = node.dims(0);
  const bool keeps_dims = node.op.get_bool("keepdims", true);
  const std::optional<Shape> axes = constant_list_of(node, 1, "axes");
  if (!axes) {
    if (keeps_dims) return node.set_dims(0, unknown_dims(input.size()));
    // A longer list may name an axis twice.
    if (product(node.dims(1)) == 1 && !input.empty()) node.set_dims(0, unknown_dims(input.size() - 1));
    return;
  }
  const AxisFlags reduced = reduced_axes(node.op, *axes, node.rank(0));
  Dims dims;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (keeps_dims || !reduced[axis]) dims.push_back(reduced[axis] ? 1 : input[axis]);
  }
  node.set_dims(0, std::move(dims));
}

template <Dim (*kFunction)(const Dim&, const Dim&)>
void reduce_with_contents(Inference& node) {
  reduce_shapes(node);
  const std::optional<Dims> elements = node.contents(0);
  const std::optional<Dims>& dims = node.output(0).dims;
  if (!elements || elements->empty() || !dims || product(*dims) != 1 || node.dtype(0) == DType::UInt64) return;
  Dim total = elements->front();
  for (size_t i = 1; i < elements->size(); ++i) total = kFunction(total, (*elements)[i]);
  node.set_contents(0, {if_it_fits(total, node.dtype(0))});
}

/// The input as two boxes: one element of `kept` for each output, and around it the elements of `reduced`.
struct Boxes {
  Rows kept;
  Rows reduced;
  int64_t count;  ///< of the elements of each total
};

Boxes boxes_of(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const std::span<const int64_t> attribute = call.op.get_ints("axes");
  const Shape axes = call.has_input(1) ? to_ints(call.input(1)) : Shape(attribute.begin(), attribute.end());
  const AxisFlags flags = reduced_axes(call.op, axes, std::ssize(shape));
  Shape kept = shape;
  Shape reduced = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) (flags[axis] ? kept : reduced)[axis] = 1;
  const Strides strides = dense_strides(shape);
  return {Rows(kept, {strides}), Rows(reduced, {strides}), element_count(reduced)};
}

template <class Reducer, class T>
void reduce_block(const T* x, int64_t width, Boxes& boxes, T* y) {
  Reducer totals[reducer::kBlock];
  const int64_t length = boxes.reduced.length();
  const int64_t step = boxes.reduced.step(0);
  const int64_t spacing = boxes.kept.step(0);
  do {
    const T* row = x + boxes.reduced.offset(0);
    // The inner loop is the one that reads neighbours.
    if (spacing == 1) {
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t j = 0; j < width; ++j) totals[j].add(row[i * step + j]);
      }
    } else {
      for (int64_t j = 0; j < width; ++j) {
        Reducer total = totals[j];
        for (int64_t i = 0; i < length; ++i) total.add(row[j * spacing + i * step]);
        totals[j] = total;
      }
    }
  } while (boxes.reduced.next());
  for (int64_t j = 0; j < width; ++j) y[j] = totals[j].result(boxes.count);
}

template <template <class> class Reducer, class T>
void reduce_typed(Call& call) {
  const T* x = call.input(0).data<T>();
  T* y = call.output().data<T>();
  if (call.input(0).size() == 0) {
    std::fill_n(y, call.output().size(), Reducer<T>().result(0));
    return;
  }
  Boxes boxes = boxes_of(call);
  Rows& kept = boxes.kept;
  do {
    for (int64_t first = 0; first < kept.length(); first += reducer::kBlock) {
      const int64_t width = std::min(reducer::kBlock, kept.length() - first);
      reduce_block<Reducer<T>>(x + kept.offset(0) + first * kept.step(0), width, boxes, y);
      y += width;
    }
  } while (kept.next());
}

constexpr auto kWideNumbers = kFloats | TypeList<int32_t, int64_t, uint32_t, uint64_t>();
constexpr auto kOrdered = kWideNumbers | TypeList<int8_t, uint8_t, bool>();

template <template <class> class Reducer, auto kTypes = kWideNumbers>
void reduce(Call& call) {
  dispatch(kTypes, call.input(0).dtype(), [&]<class T>() { reduce_typed<Reducer, T>(call); });
}

void add_reduction(OpRegistry& ops, std::string_view name, void (*compute)(Call&),
                   void (*shapes)(Inference&) = reduce_shapes) {
  ops.add(name, {.attributes = "axes keepdims", .shapes = shapes, .compute = compute, .widen = true});
  ops.add(name, {.since = name == "ReduceSum" ? 13 : 18,
                 .inputs = {1, 2},
                 .attributes = "keepdims noop_with_empty_axes",
                 .shape_inputs = {1},
                 .shapes = shapes,
                 .compute = compute,
                 .widen = true});
}

}  // namespace

void register_reduce(OpRegistry& ops) {
  add_reduction(ops, "ReduceSum", reduce<reducer::Sum>, reduce_with_contents<symbolic::add>);
  add_reduction(ops, "ReduceProd", reduce<reducer::Product>, reduce_with_contents<symbolic::multiply>);
  add_reduction(ops, "ReduceMin", reduce<reducer::Min, kOrdered>, reduce_with_contents<symbolic::minimum>);
  add_reduction(ops, "ReduceMax", reduce<reducer::Max, kOrdered>, reduce_with_contents<symbolic::maximum>);
  add_reduction(ops, "ReduceMean", reduce<reducer::Mean>);
  add_reduction(ops, "ReduceL1", reduce<reducer::L1>);
  add_reduction(ops, "ReduceL2", reduce<reducer::L2>);
  add_reduction(ops, "ReduceSumSquare", reduce<reducer::SumSquare>);
  add_reduction(ops, "ReduceLogSum", reduce<reducer::LogSum>);
  add_reduction(ops, "ReduceLogSumExp", reduce<reducer::LogSumExp>);
}

}  // namespace tenspeed
