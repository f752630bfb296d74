#include "ops/registry.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

void optional(Call& call) { call.set_output(0, call.has_input(0) ? call.value(0) : Value()); }

void has_element(Call& call) { call.set_output(0, Tensor::scalar(call.has_input(0) && !call.value(0).is_none())); }

void get_element(Call& call) {
  require(!call.value(0).is_none(), "the optional is empty");
  call.set_output(0, call.value(0));
}

}  // namespace

void register_optional(OpRegistry& ops) {
  ops.add("Optional",
          {.since = 15, .inputs = {0, 1}, .attributes = "type", .types = kOutputsAreNotTensors, .compute = optional});
  ops.add("OptionalHasElement",
          {.since = 15, .inputs = {0, 1}, .types = output_is_scalar<DType::Bool>, .compute = has_element});
  ops.add("OptionalGetElement", {.since = 15, .compute = get_element});
}

}  // namespace tenspeed
