// Operators whose result depends on the position along an axis.

#include <bit>

#include "core/convert.h"
#include "cuda/lowering/recipe.h"
#include "ops/inference.h"
#include "ops/schema.h"

namespace tenspeed::cuda {
namespace {

Array without_step(Array array, size_t axis, const Shape& box) {
  array.strides[axis] = 0;
  return array.seen_as(box, array.strides);
}

Launch range(CudaDevice& device, const Arrays& arrays) {
  const Array& y = arrays.output();
  Map map(device, y.shape);
  map.result(y).position(0);
  for (const size_t input : {0, 2}) {
    const Tensor& value = *arrays.input(input).known;
    map.number(is_floating(y.dtype) ? std::bit_cast<int64_t>(double_at(value)) : int_at(value));
  }
  return map.launch(is_floating(y.dtype) ? "y = double_of_bits(n0) + i1 * double_of_bits(n1);" : "y = n0 + i1 * n1;");
}

/// A thread takes a whole line.
Recipe running_sum(const Node& node, CudaDevice& device) {
  const DType dtype = node.input(0)->type.dtype;
  need(is_float(dtype) || dtype == DType::Int32 || dtype == DType::Int64, "it has no kernel for {}", dtype);
  const ConstantPtr& given = node.input(1)->constant();
  need(given && given->size() == 1, "its axis is not constant");
  const std::string code = format(
      "{1} sum = 0;\nfor (Offset j = 0; j < n0; ++j) {{\nconst auto before = sum;\nsum += p1[j * n2];\n"
      "p0[j * n1] = static_cast<{0}>({2});\n}}",
      type_name(dtype), is_float(dtype) ? "double" : "long long",
      node.operation.get_bool("exclusive") ? "before" : "sum");
  const auto prepare = [&device, code, given_axis = int_at(given->tensor()),
                        reverses = node.operation.get_bool("reverse")](const Arrays& arrays) {
    Shape box = arrays.output().shape;
    const size_t axis = resolve_axis(given_axis, std::ssize(box));
    const int64_t length = std::exchange(box[axis], 1);
    Map map(device, box);
    map.number(length).one_by_one();
    for (const Array& array : {arrays.output(), arrays.input(0)}) {
      const int64_t step = array.strides[axis];
      map.pointer(without_step(array.shifted(reverses ? (length - 1) * step : 0), axis, box))
          .number(reverses ? -step : step);
    }
    return map.launch(code);
  };
  return {.name = "running_sum", .prepare = prepare, .read_inputs = 1};
}

/// Each element counts those that rank before it, and stops at k. Most stop early.
Recipe top_k(const Node& node, CudaDevice& device) {
  need_number(node.input(0));
  const std::string code = format(
      "Offset place = 0;\nfor (Offset j = 0; j < n0 && place < n1; ++j) {{\n"
      "const Wide<{0}> other = p1[j * n2];\n"
      "place += sorts_before({1}) || (j < i4 && !sorts_before({2}));\n}}\n"
      "if (place < n1) p2[place * n3] = static_cast<{0}>(x0), p3[place * n4] = i4;",
      type_name(node.input(0)->type.dtype), node.operation.get_bool("largest", true) ? "x0, other" : "other, x0",
      node.operation.get_bool("largest", true) ? "other, x0" : "x0, other");
  const auto prepare = [&device, code, given_axis = node.operation.get_int("axis", -1)](const Arrays& arrays) {
    const Array& x = arrays.input(0);
    const size_t axis = resolve_axis(given_axis, static_cast<int64_t>(x.rank()));
    Map map(device, x.shape);
    map.value(x).number(x.shape[axis]).number(arrays.output().shape[axis]).one_by_one();
    for (const Array& array : {x, arrays.output(0), arrays.output(1)})
      map.pointer(without_step(array, axis, x.shape)).number(array.strides[axis]);
    return map.position(axis).launch(code);
  };
  return {.name = "top_k", .prepare = prepare};
}

/// That of com.microsoft.
Recipe rotation(const Node& node, const Lowering& lowering) {
  need_float(node.input(0));
  const bool interleaved = node.operation.get_bool("interleaved");
  const std::string code = format(
      "y = x1;\nif (i6 < 2 * n0) {{\nconst bool is_second = {};\nconst Offset partner = {} * n1;\n"
      "const Offset position = x3 + i7 * n3;\n"
      "const Offset angle = resolve_index(a.sink, position < 0 ? n2 : position, n2) * n0 + {};\n"
      "y = x1 * p4[angle] + (is_second ? +p2[-partner] : -p2[partner]) * p5[angle];\n}}",
      interleaved ? "i6 % 2 == 1" : "i6 >= n0", interleaved ? "1" : "n0", interleaved ? "i6 / 2" : "i6 % n0");
  const auto prepare = [=, given_heads = node.operation.get_int("num_heads", 0)](const Arrays& arrays) {
    Shape box = arrays.output().shape;
    const int64_t pairs = arrays.input(2).shape[1];
    const size_t token_axis = box.size() - 2;
    if (box.size() == 3) {
      const int64_t heads = given_heads != 0 ? given_heads : box[2] / (2 * pairs);
      box = {box[0], box[1], heads, box[2] / heads};
    }
    const Array x = arrays.input(0).reshaped(box);
    const Array given = arrays.input(1).broadcast_to({box[0], box[token_axis]});
    Strides position_strides{given.strides[0], 0, 0, 0};
    position_strides[token_axis] = given.strides[1];
    Map map(lowering.device, box, lowering.site);
    map.result(arrays.output().reshaped(box)).value(x).pointer(x).value(given.seen_as(box, position_strides));
    for (const size_t table : {2, 3}) map.pointer(arrays.input(table).seen_as(box, Strides(4)));
    map.position(3).position(token_axis).number(pairs).number(x.strides[3]).number(arrays.input(2).shape[0]);
    return map.number(arrays.input(1).size() == 1 ? 1 : 0).launch(code);
  };
  const auto layout = [](size_t input, Kernel::Inputs /*inputs*/) { return input < 2 ? Layout::Any : Layout::Dense; };
  return {.name = "rotation", .prepare = prepare, .input_layout = layout};
}

}  // namespace

std::optional<Recipe> lower_sequence_math(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (op.is("CumSum")) return running_sum(node, lowering.device);
  if (op.is("TopK")) return top_k(node, lowering.device);
  if (op.domain == kContribDomain && op.type == "RotaryEmbedding") return rotation(node, lowering);
  if (!op.is("Range")) return std::nullopt;
  need_number(node.output());
  return Recipe{"range", [&device = lowering.device](const Arrays& arrays) { return range(device, arrays); },
                Layout::Dense};
}

}  // namespace tenspeed::cuda
