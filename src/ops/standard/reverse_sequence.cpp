#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

size_t batch_axis_of(const Operation& operation) {
  const int64_t batch = operation.get_int("batch_axis", 1);
  const int64_t time = operation.get_int("time_axis", 0);
  require((batch == 0 && time == 1) || (batch == 1 && time == 0),
          "one of batch_axis and time_axis must be 0 and the other 1, got {} and {}", batch, time);
  return static_cast<size_t>(batch);
}

void reverse_sequence_shapes(Inference& node) {
  expect_least_rank(node, 0, "the input", 2);
  expect_dtype(node, 1, "sequence_lens", {DType::Int64});
  expect_dims(node, 1, "sequence_lens", {node.dims(0)[batch_axis_of(node.op)]});
  same_dims_as_input(node);
}

void reverse_sequence(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  const size_t batch_axis = batch_axis_of(call.op);
  const Strides strides = dense_strides(x.shape());
  const int64_t steps = x.shape()[1 - batch_axis];
  const int64_t step = strides[1 - batch_axis];
  copy_all(x, y);
  int64_t offset = 0;
  for (const int64_t length : call.input(1).span<int64_t>()) {
    require(length >= 0 && length <= steps, "a sequence length must be from 0 to {}, got {}", steps, length);
    copy_view({length, strides[1]}, x, {{-step, 1}, offset + (length - 1) * step}, y, {{step, 1}, offset});
    offset += strides[batch_axis];
  }
}

}  // namespace

void register_reverse_sequence(OpRegistry& ops) {
  ops.add("ReverseSequence", {.since = 10,
                              .inputs = {2},
                              .attributes = "batch_axis time_axis",
                              .shapes = reverse_sequence_shapes,
                              .compute = reverse_sequence});
}

}  // namespace tenspeed
