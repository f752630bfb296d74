// Gathering and scattering. An index that is out of range is reported when the run ends.

#include "cuda/lowering/recipe.h"
#include "ops/inference.h"

namespace tenspeed::cuda {
namespace {

/// A box of elements of the data, with the indices that choose each.
struct Selection {
  Array data;
  Array indices;
  /// The data's axes that the indices choose on.
  size_t first_axis;
  size_t axis_count = 1;
  /// From one index of a tuple to the next.
  int64_t tuple_step = 0;
};

Selection of_slices(const Array& data, const Array& indices, size_t axis, const Shape& box) {
  Strides data_strides(data.strides.begin(), data.strides.begin() + axis);
  data_strides.resize(axis + indices.rank());
  data_strides.append(data.strides.begin() + axis + 1, data.strides.end());
  Strides index_strides(axis);
  index_strides.append(indices.strides.begin(), indices.strides.end());
  index_strides.resize(box.size());
  return {data.seen_as(box, data_strides), indices.seen_as(box, index_strides), axis};
}

Selection of_elements(const Array& data, const Array& indices, size_t axis) {
  Array box = data.seen_as(indices.shape, data.strides);
  box.strides[axis] = 0;
  return {box, indices, axis};
}

Selection of_tuples(const Array& data, const Array& indices, size_t batch_axes, const Shape& box) {
  const auto length = static_cast<size_t>(indices.shape.back());
  Strides data_strides(data.strides.begin(), data.strides.begin() + batch_axes);
  data_strides.resize(indices.rank() - 1);
  data_strides.append(data.strides.begin() + batch_axes + length, data.strides.end());
  Strides index_strides(indices.strides.begin(), indices.strides.end() - 1);
  index_strides.resize(box.size());
  return {data.seen_as(box, data_strides), indices.seen_as(box, index_strides), batch_axes, length,
          indices.strides.back()};
}

Selection select(const Operation& op, const Array& data, const Array& indices, const Shape& box) {
  if (op.type.ends_with("ND")) return of_tuples(data, indices, op.get_int("batch_dims", 0), box);
  const size_t axis = resolve_axis(op.get_int("axis", 0), static_cast<int64_t>(data.rank()));
  return op.is("Gather") ? of_slices(data, indices, axis, box) : of_elements(data, indices, axis);
}

/// Adds operands 1 and 2 to the map, and returns code that runs the statement with `at` as the offset from `p1`.
std::string with_offset(Map& map, const Array& data, const Selection& selection, std::string_view statement) {
  map.pointer(selection.data.as_bits()).pointer(selection.indices).number(selection.tuple_step);
  std::string code = "Offset at = 0;\n";
  for (size_t i = 0; i < selection.axis_count; ++i) {
    map.number(data.shape[selection.first_axis + i]).number(data.strides[selection.first_axis + i]);
    code += format("at += resolve_index(a.sink, p2[{} * n0], n{}) * n{};\n", i, 2 * i + 1, 2 * i + 2);
  }
  return data.size() > 0 ? code + std::string(statement) : code;
}

Launch gather(const Operation& op, const Lowering& lowering, const Arrays& arrays) {
  const Array& y = arrays.output();
  Map map(lowering.device, y.shape, lowering.site);
  map.result(y.as_bits());
  return map.launch(
      with_offset(map, arrays.input(0), select(op, arrays.input(0), arrays.input(1), y.shape), "y = p1[at];"));
}

Launch scatter(const Operation& op, const Lowering& lowering, const Arrays& arrays) {
  const Array& y = arrays.output();
  const Array& updates = arrays.input(2);
  Map map(lowering.device, updates.shape, lowering.site);
  map.value(updates.as_bits());
  return in_sequence({copy_launch(lowering.device, arrays.input(0), y),
                      map.launch(with_offset(map, y, select(op, y, arrays.input(1), updates.shape), "p1[at] = x0;"))});
}

}  // namespace

std::optional<Recipe> lower_indexing(const Node& node, const Lowering& lowering) {
  if (is_one_of(node, {"Gather", "GatherElements", "GatherND"})) {
    return Recipe{"gather",
                  [op = node.operation, lowering](const Arrays& arrays) { return gather(op, lowering, arrays); },
                  Layout::Dense};
  }
  if (!is_one_of(node, {"Scatter", "ScatterElements", "ScatterND"})) return std::nullopt;
  need(node.operation.get_string("reduction", "none") == "none", "it has no kernel for a reduction");
  return Recipe{"scatter",
                [op = node.operation, lowering](const Arrays& arrays) { return scatter(op, lowering, arrays); }};
}

}  // namespace tenspeed::cuda
