// Resize and Pad. The host works out what each position of each changed axis reads, and the kernel looks that up.

#include <algorithm>

#include "core/convert.h"
#include "cuda/lowering/expressions.h"
#include "cuda/lowering/recipe.h"
#include "ops/support/resize_axis.h"

namespace tenspeed::cuda {
namespace {

constexpr int kOutside = -1;

struct ChangedAxis {
  size_t axis;
  int64_t width;  // taps for each position
  std::vector<Tap> taps;
};

/// `outside` is code for the value of a position outside the input. It may use `x2`, which is `fill`.
Launch resample(CudaDevice& device, const Array& x, const Array& y, const std::vector<ChangedAxis>& axes,
                const Array& fill, const std::string& outside) {
  const bool blends = std::ranges::any_of(axes, [](const ChangedAxis& axis) { return axis.width > 1; });
  const auto typed = [&](const Array& array) { return is_float(x.dtype) ? array : array.as_bits(); };
  Array source = x.seen_as(y.shape, x.strides);
  for (const ChangedAxis& changed : axes) source.strides[changed.axis] = 0;
  Map map(device, y.shape);
  map.result(typed(y)).pointer(typed(source)).value(typed(fill.seen_as({}, {}).broadcast_to(y.shape)));
  std::string loops;
  std::string offset = "0";
  std::string weight = "1";
  std::string is_outside = "false";
  for (size_t i = 0; i < axes.size(); ++i) {
    const ChangedAxis& changed = axes[i];
    Array table = position_on(y.shape, changed.axis);
    table.strides[changed.axis] = changed.width;
    const auto* bytes = reinterpret_cast<const char*>(changed.taps.data());
    table.place = {.kind = Place::Kind::Table, .table = device.table({bytes, changed.taps.size() * sizeof(Tap)})};
    map.taps(table).number(changed.width).number(x.strides[changed.axis]);
    const std::string tap = format("p{}[{}]", i + 3, blends ? format("t{}", i) : "0");
    if (blends) loops += format("for (int t{0} = 0; t{0} < n{1}; ++t{0}) ", i, 2 * i);
    offset += format(" + {}.source * n{}", tap, 2 * i + 1);
    weight += format(" * {}.weight", tap);
    is_outside += format(" || p{}->source < 0", i + 3);
  }
  const std::string inside =
      blends ? format("{}y += {} * p1[{}];", loops, weight, offset) : format("y = p1[{}];", offset);
  if (blends) map.one_by_one();
  return map.launch(format("if ({}) y = {}; else {}", is_outside, outside, inside));
}

Launch resize(const Operation& op, CudaDevice& device, const Arrays& arrays) {
  const Array& x = arrays.input(0);
  SmallVector<const Tensor*, 4> known;
  for (const Array& input : arrays.inputs) known.push_back(input.known);
  std::vector<ChangedAxis> axes;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const ResizeTaps along = resize_taps(op, x.shape, arrays.output().shape, known, axis);
    if (along.identity && along.extrapolated.empty()) continue;
    ChangedAxis& changed = axes.emplace_back(ChangedAxis{axis, along.width});
    for (size_t i = 0; i < along.sources.size(); ++i)
      changed.taps.push_back({to_int(along.sources[i]), static_cast<float>(along.weights[i])});
    for (const int64_t position : along.extrapolated) changed.taps[position * along.width].source = kOutside;
  }
  return resample(device, x, arrays.output(), axes, {},
                  literal(Tensor::scalar(op.get_float("extrapolation_value", 0))));
}

/// Negative pads crop first; the others then extend what is left.
std::vector<Tap> padded(int64_t size, int64_t before, int64_t after, std::string_view mode) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = std::max<int64_t>(size - first + std::min<int64_t>(after, 0), 0);
  const int64_t period = std::max<int64_t>(mode == "wrap" ? kept : 2 * (kept - 1), 1);
  std::vector<Tap> taps;
  for (int64_t position = 0; position < size + before + after; ++position) {
    const int64_t i = position - std::max<int64_t>(before, 0);
    const int64_t phase = (i % period + period) % period;
    const int64_t source = i >= 0 && i < kept ? i
                           : mode == "edge"   ? (i < 0 ? 0 : kept - 1)
                                              : (phase < kept ? phase : period - phase);
    taps.push_back({mode == "constant" && (i < 0 || i >= kept) ? kOutside : to_int(first + source), 1});
  }
  return taps;
}

Launch pad(const Operation& op, CudaDevice& device, const Arrays& arrays) {
  const Array& x = arrays.input(0);
  const std::span<const int64_t> attribute = op.get_ints("pads");
  const Shape pads =
      arrays.input(1).present() ? to_ints(*arrays.input(1).known) : Shape(attribute.begin(), attribute.end());
  const size_t count = pads.size() / 2;
  std::vector<ChangedAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    if (pads[i] == 0 && pads[i + count] == 0) continue;
    const Tensor* listed = arrays.input(3).known;
    const size_t axis = listed != nullptr ? resolve_axis(to_ints(*listed)[i], static_cast<int64_t>(x.rank())) : i;
    axes.push_back({axis, 1, padded(x.shape[axis], pads[i], pads[i + count], op.get_string("mode", "constant"))});
  }
  return resample(device, x, arrays.output(), axes, arrays.input(2),
                  op.has("value") ? literal(Tensor::scalar(op.get_float("value"))) : "x2");
}

}  // namespace

std::optional<Recipe> lower_resampling(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"Pad", "Resize", "Upsample"})) return std::nullopt;
  const Operation& op = node.operation;
  const bool only_moves =
      op.is("Pad") ? !op.has("value") : op.get_string("mode", "nearest") == "nearest" && !op.has("extrapolation_value");
  if (!only_moves) need_float(node.input(0));
  return Recipe{"resample", [op, &device = lowering.device](const Arrays& arrays) {
                  return op.is("Pad") ? pad(op, device, arrays) : resize(op, device, arrays);
                }};
}

}  // namespace tenspeed::cuda
