#include "ops/support/binary.h"

#include "ops/support/elements.h"
#include "ops/support/rows.h"

namespace tenspeed {
namespace {

/// Before opset 7, the second input could line up with the first at any axis. Trailing axes of size 1 say the same.
size_t legacy_trailing_axes(const Operation& operation, int64_t first_rank, int64_t second_rank) {
  if (operation.opset >= 7 || !operation.domain.empty()) return 0;
  const bool is_per_channel = operation.is("PRelu") && second_rank == 1 && first_rank > 1;
  if (!is_per_channel && !(operation.get_bool("broadcast") && operation.has("axis"))) return 0;
  const auto axis = static_cast<int64_t>(resolve_axis(operation.get_int("axis", 1), first_rank));
  require(axis + second_rank <= first_rank, "an input of rank {} does not fit at axis {} of rank {}", second_rank, axis,
          first_rank);
  return first_rank - axis - second_rank;
}

}  // namespace

void combine(const Operation& operation, const Tensor& a, const Tensor& b, Tensor& y, BinaryRow row) {
  Shape b_shape = b.shape();
  b_shape.resize(b_shape.size() + legacy_trailing_axes(operation, a.rank(), b.rank()), 1);
  Rows rows(y.shape(), {strides_within(a.shape(), y.shape()), strides_within(b_shape, y.shape())});
  const size_t a_size = size_of(a.dtype());
  const size_t b_size = size_of(b.dtype());
  const size_t row_size = rows.length() * size_of(y.dtype());
  auto* result = storage<std::byte>(y);
  do {
    row(storage<std::byte>(a) + rows.offset(0) * a_size, rows.step(0), storage<std::byte>(b) + rows.offset(1) * b_size,
        rows.step(1), result, rows.length());
    result += row_size;
  } while (rows.next());
}

void combine_inputs(Call& call, BinaryRow row) {
  Tensor& y = call.output();
  if (call.input_count() == 1) return copy_all(call.input(0), y);
  for (size_t i = 1; i < call.input_count(); ++i) combine(call.op, i == 1 ? call.input(0) : y, call.input(i), y, row);
}

void broadcast_dims(Inference& node) {
  Dims dims = node.dims(0);
  for (size_t i = 1; i < node.input_count(); ++i) {
    Dims other = node.dims(i);
    other.resize(other.size() + legacy_trailing_axes(node.op, node.rank(0), node.rank(i)), 1);
    dims = broadcast(dims, other);
  }
  node.set_dims(0, std::move(dims));
}

void broadcast_same_dtype(Inference& node) {
  require_same_dtype(node);
  broadcast_dims(node);
}

Dim if_it_fits(const Dim& dim, DType dtype) {
  if (dtype == DType::Int64) return dim;
  if (!dim.is_constant()) return Dim::unknown();
  const int64_t value = dim.value();
  const bool fits = (dtype == DType::Int32 && value == static_cast<int32_t>(value)) || value == 0 || value == 1;
  return fits ? dim : Dim::unknown();
}

void combine_contents(Inference& node, Dim (*function)(const Dim&, const Dim&)) {
  // Contents are signed, so they misrepresent the upper half of uint64.
  if (node.dtype(0) == DType::UInt64) return;
  std::optional<Dims> result = node.contents(0);
  for (size_t input = 1; result && input < node.input_count(); ++input) {
    const std::optional<Dims> other = node.contents(input);
    if (!other) return;
    if (result->size() == 1) result->resize(other->size(), result->front());
    for (size_t i = 0; i < result->size(); ++i) {
      (*result)[i] = if_it_fits(function((*result)[i], (*other)[other->size() == 1 ? 0 : i]), node.output(0).dtype);
    }
  }
  if (result) node.set_contents(0, std::move(*result));
}

}  // namespace tenspeed
