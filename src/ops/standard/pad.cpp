#include <algorithm>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

enum class PadMode { Constant, Reflect, Edge, Wrap };

PadMode pad_mode(const Operation& operation) {
  return get_choice<PadMode>(operation, "mode", {"constant", "reflect", "edge", "wrap"});
}

/// Negative pads crop first; the others then extend what is left.
struct PaddedAxis {
  static constexpr int64_t kOutside = -1;

  PaddedAxis(int64_t size, int64_t pad_before, int64_t pad_after)
      : before(std::max<int64_t>(pad_before, 0)),
        first(std::max<int64_t>(-pad_before, 0)),
        kept(std::max<int64_t>(size - first + std::min<int64_t>(pad_after, 0), 0)) {}

  /// The position in the input that a position in the output repeats.
  int64_t source(int64_t position, PadMode mode) const {
    const int64_t i = position - before;
    if (i >= 0 && i < kept) return first + i;
    if (mode == PadMode::Constant) return kOutside;
    if (mode == PadMode::Edge || kept == 1) return first + (i < 0 ? 0 : kept - 1);
    const int64_t period = mode == PadMode::Wrap ? kept : 2 * (kept - 1);
    const int64_t phase = (i % period + period) % period;
    return first + (phase < kept ? phase : period - phase);
  }

  int64_t before;
  int64_t first;
  int64_t kept;
};

void pad_shapes(Inference& node) {
  const PadMode mode = pad_mode(node.op);
  expect_dtype(node, 2, "constant_value", {node.dtype(0)});
  expect_one_element(node, 2, "constant_value");
  require(node.has_input(1) || node.op.has("pads"), "the pads are missing");
  Dims dims = node.dims(0);
  const std::optional<Dims> pads = list_of(node, 1, "pads");
  const std::optional<Shape> axes = node.has_input(3) ? constant_list_of(node, 3) : first_axes(dims.size());
  if (!pads || !axes) return node.set_dims(0, unknown_dims(dims.size()));
  require(pads->size() == 2 * axes->size(), "expected {} pads, got {}", 2 * axes->size(), *pads);
  for (const Dim& pad : *pads) {
    constexpr int64_t kLargest = int64_t{1} << 56;
    require(!pad.is_constant() || (pad.value() >= -kLargest && pad.value() <= kLargest), "the pad {} is too large",
            pad);
  }
  bool has_nothing_to_repeat = false;
  size_t i = 0;
  for (const int64_t axis : resolve_axes(*axes, node.rank(0))) {
    const Dim& before = (*pads)[i];
    const Dim& after = (*pads)[i++ + axes->size()];
    if (mode != PadMode::Constant && dims[axis].is_constant() && before.is_constant() && after.is_constant()) {
      has_nothing_to_repeat |= PaddedAxis(dims[axis].value(), before.value(), after.value()).kept == 0;
    }
    dims[axis] = dims[axis] + before + after;
  }
  require_sizes(dims, "the padded sizes");
  require(!has_nothing_to_repeat || !differ(product(dims), 0), "only a constant can pad an empty axis, got {} with {}",
          node.dims(0), *pads);
  node.set_dims(0, std::move(dims));
}

using PaddedAxes = SmallVector<PaddedAxis, 6>;

PaddedAxes padded_axes(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const Shape axes = call.has_input(3) ? to_ints(call.input(3)) : first_axes(shape.size());
  const auto pad = [&](size_t i) {
    return call.has_input(1) ? int_at(call.input(1), static_cast<int64_t>(i)) : call.op.get_ints("pads")[i];
  };
  PaddedAxes result;
  for (const int64_t size : shape) result.push_back({size, 0, 0});
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = resolve_axis(axes[i], std::ssize(shape));
    result[axis] = {shape[axis], pad(i), pad(i + axes.size())};
  }
  return result;
}

template <class T>
void pad_rows(const Tensor& x, const PaddedAxes& axes, PadMode mode, const T& value, Tensor& output) {
  const Strides strides = dense_strides(x.shape());
  const PaddedAxis& last = axes.back();
  const int64_t length = output.shape().back();
  const int64_t middle = std::min(last.before, length);
  const Shape rows(output.shape().begin(), output.shape().end() - 1);
  Shape index(rows.size());
  T* y = storage<T>(output);
  do {
    int64_t offset = 0;
    bool outside = last.kept == 0;
    for (size_t axis = 0; axis < rows.size(); ++axis) {
      const int64_t position = axes[axis].source(index[axis], mode);
      outside |= position == PaddedAxis::kOutside;
      offset += position * strides[axis];
    }
    if (outside) {
      std::fill_n(y, length, value);
    } else {
      const T* row = storage<T>(x) + offset;
      const auto border = [&](int64_t i) -> const T& {
        return mode == PadMode::Constant ? value : row[last.source(i, mode)];
      };
      for (int64_t i = 0; i < middle; ++i) y[i] = border(i);
      std::copy_n(row + last.first, last.kept, y + middle);
      for (int64_t i = middle + last.kept; i < length; ++i) y[i] = border(i);
    }
    y += length;
  } while (next_index(index, rows));
}

void pad(Call& call) {
  const Tensor& x = call.input(0);
  if (x.rank() == 0) return copy_all(x, call.output());
  dispatch_storage(x.dtype(), [&]<class T>() {
    alignas(double) T value = call.has_input(2) ? *storage<T>(call.input(2)) : T{};
    if (call.op.has("value")) {
      Tensor scalar = Tensor::borrow(x.dtype(), {}, &value);
      fill_number(scalar, call.op.get_float("value"));
    }
    pad_rows(x, padded_axes(call), pad_mode(call.op), value, call.output());
  });
}

void center_crop_pad_shapes(Inference& node) {
  Dims dims = node.dims(0);
  const std::span<const int64_t> given = node.op.get_ints("axes");
  const Shape axes = node.op.has("axes") ? Shape(given.begin(), given.end()) : first_axes(dims.size());
  const Dims sizes = list_of(node, 1).value_or(unknown_dims(axes.size()));
  require(sizes.size() == axes.size(), "expected a size for each of the axes {}, got {}", axes, sizes);
  require_sizes(sizes, "the shape");
  const Dim* size = sizes.begin();
  for (const int64_t axis : resolve_axes(axes, node.rank(0))) dims[axis] = *size++;
  node.set_dims(0, std::move(dims));
}

void center_crop_pad(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  View from{dense_strides(x.shape())};
  View to{dense_strides(y.shape())};
  Shape box = x.shape();
  for (size_t axis = 0; axis < box.size(); ++axis) {
    box[axis] = std::min(x.shape()[axis], y.shape()[axis]);
    from.offset += (x.shape()[axis] - box[axis]) / 2 * from.strides[axis];
    to.offset += (y.shape()[axis] - box[axis]) / 2 * to.strides[axis];
  }
  fill_all(y);
  copy_view(box, x, from, y, to);
}

}  // namespace

void register_pad(OpRegistry& ops) {
  ops.add("Pad", {.since = 2, .attributes = "mode pads value", .shapes = pad_shapes, .compute = pad});
  ops.add("Pad", {.since = 11,
                  .inputs = {2, 4},
                  .attributes = "mode",
                  .shape_inputs = {1, 3},
                  .shapes = pad_shapes,
                  .compute = pad});
  ops.add("CenterCropPad", {.since = 18,
                            .inputs = {2},
                            .attributes = "axes",
                            .shape_inputs = {1},
                            .shapes = center_crop_pad_shapes,
                            .compute = center_crop_pad});
}

}  // namespace tenspeed
