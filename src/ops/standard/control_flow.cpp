// These have no plain kernel: the runtime compiles their subgraphs into nested programs.

#include "ops/registry.h"

namespace tenspeed {

void register_control_flow(OpRegistry& ops) {
  ops.add("If", {.outputs = {0, Arity::kAny}, .attributes = "then_branch else_branch"});
  ops.add("Loop", {.inputs = {0, Arity::kAny}, .outputs = {0, Arity::kAny}, .attributes = "body"});
  ops.add("Scan", {.since = 8,
                   .inputs = {0, Arity::kAny},
                   .outputs = {0, Arity::kAny},
                   .attributes = "body directions num_scan_inputs"});
  ops.add("Scan", {.since = 9,
                   .inputs = {1, Arity::kAny},
                   .outputs = {0, Arity::kAny},
                   .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                                 "scan_output_directions"});
  ops.add("SequenceMap", {.since = 17, .inputs = {1, Arity::kAny}, .outputs = {0, Arity::kAny}, .attributes = "body"});
}

}  // namespace tenspeed
