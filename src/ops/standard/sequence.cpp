#include <algorithm>
#include <vector>

#include "core/memory_limit.h"
#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/indices.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

int64_t position_of(const Tensor& position) {
  require(position.size() == 1 && is_integer(position.dtype()), "the position must be one integer, got {}", position);
  return int_at(position);
}

void require_item_dtype(const Tensor& item, DType dtype) {
  require(item.dtype() == dtype, "the sequence holds {}, got {}", dtype, item);
}

void sequence_empty(Call& call) { call.set_output(0, Value::sequence(call.op.get_dtype("dtype", DType::Float32), {})); }

void sequence_construct(Call& call) {
  const DType dtype = call.input(0).dtype();
  std::vector<Value> items;
  for (size_t i = 0; i < call.input_count(); ++i) {
    require_item_dtype(call.input(i), dtype);
    items.push_back(call.value(i));
  }
  call.set_output(0, Value::sequence(dtype, std::move(items)));
}

void sequence_insert(Call& call) {
  std::vector<Value> items = call.value(0).items();
  const Tensor& item = call.input(1);
  // An empty sequence that was fed has no type yet.
  if (call.value(0).dtype() != DType::Undefined || !items.empty()) require_item_dtype(item, call.value(0).dtype());
  const int64_t size = std::ssize(items);
  const int64_t position = call.has_input(2) ? position_of(call.input(2)) : size;
  items.insert(items.begin() + (position == size ? size : resolve_index(position, size)), item);
  call.set_output(0, Value::sequence(item.dtype(), std::move(items)));
}

void sequence_erase(Call& call) {
  std::vector<Value> items = call.value(0).items();
  items.erase(items.begin() + resolve_index(call.has_input(1) ? position_of(call.input(1)) : -1, std::ssize(items)));
  call.set_output(0, Value::sequence(call.value(0).dtype(), std::move(items)));
}

void sequence_at(Call& call) {
  const std::vector<Value>& items = call.value(0).items();
  call.set_output(0, items[resolve_index(position_of(call.input(1)), std::ssize(items))]);
}

void sequence_length(Call& call) { call.set_output(0, Tensor::scalar<int64_t>(std::ssize(call.value(0).items()))); }

Shape part_sizes(const Tensor* split, int64_t size) {
  if (split != nullptr && split->rank() != 0) {
    require(split->rank() == 1, "split must be a scalar or a list, got {}", *split);
    Shape sizes = to_ints(*split);
    int64_t total = 0;
    for (const int64_t part : sizes) {
      require(part >= 0, "the sizes of the parts must not be negative, got {}", sizes);
      total = checked_add(total, part);
    }
    require(total == size, "an axis of size {} cannot be split into {}", size, sizes);
    return sizes;
  }
  const int64_t part = split != nullptr ? int_at(*split) : 1;
  require(part > 0, "the size of the parts must be positive, got {}", part);
  // An empty tensor may have any number of parts. Each takes about as much again for its block.
  require_memory(size / part, 2 * sizeof(Value));
  Shape sizes(size / part, part);
  if (size % part != 0) sizes.push_back(size % part);
  return sizes;
}

void split_to_sequence(Call& call) {
  const Tensor& x = call.input(0);
  const size_t axis = resolve_axis(call.op.get_int("axis", 0), x.rank());
  const bool drops_axis = !call.has_input(1) && !call.op.get_bool("keepdims", true);
  Shape squeezed = x.shape();
  squeezed.erase(squeezed.begin() + axis);
  std::vector<Value> items;
  int64_t first = 0;
  for (const int64_t size : part_sizes(call.optional_input(1), x.shape()[axis])) {
    const Tensor part = copy_part(x, axis, first, size);
    items.emplace_back(drops_axis ? part.reshaped(squeezed) : part);
    first += size;
  }
  call.set_output(0, Value::sequence(x.dtype(), std::move(items)));
}

void concat_from_sequence(Call& call) {
  const std::vector<Value>& items = call.value(0).items();
  require(!items.empty(), "the sequence must not be empty");
  const bool stacks = call.op.get_bool("new_axis");
  const Tensor& model = items.front().tensor();
  const size_t axis = resolve_axis(call.op.get_int("axis"), model.rank() + (stacks ? 1 : 0));
  std::vector<Tensor> parts;
  Shape shape;
  for (const Value& item : items) {
    require_item_dtype(item.tensor(), model.dtype());
    require(item.tensor().rank() == model.rank(), "the tensors must have one rank, got {} and {}", model, item);
    Shape part = item.tensor().shape();
    if (stacks) part.insert(part.begin() + axis, 1);
    parts.push_back(item.tensor().reshaped(part));
    if (parts.size() > 1) {
      part[axis] = shape[axis] = checked_add(shape[axis], part[axis]);
      require(part == shape, "the tensors may differ only on axis {}, got {} and {}", axis, model, item);
    }
    shape = part;
  }
  Tensor whole(model.dtype(), shape);
  int64_t first = 0;
  for (const Tensor& part : parts) {
    place_part(part, whole, axis, first);
    first += part.shape()[axis];
  }
  call.set_output(0, std::move(whole));
}

Schema on_sequences(Arity inputs, std::string_view attributes, void (*compute)(Call&)) {
  return {.since = 11, .inputs = inputs, .attributes = attributes, .types = kOutputsAreNotTensors, .compute = compute};
}

}  // namespace

void register_sequence(OpRegistry& ops) {
  ops.add("SequenceEmpty", on_sequences({0}, "dtype", sequence_empty));
  ops.add("SequenceConstruct", on_sequences({1, Arity::kAny}, "", sequence_construct));
  ops.add("SequenceInsert", on_sequences({2, 3}, "", sequence_insert));
  ops.add("SequenceErase", on_sequences({1, 2}, "", sequence_erase));
  ops.add("SequenceAt", on_sequences({2}, "", sequence_at));
  ops.add("SplitToSequence", on_sequences({1, 2}, "axis keepdims", split_to_sequence));
  ops.add("ConcatFromSequence", on_sequences({1}, "axis new_axis", concat_from_sequence));
  ops.add("SequenceLength", {.since = 11, .types = output_is_scalar<DType::Int64>, .compute = sequence_length});
}

}  // namespace tenspeed
