// Takes the place of runtime/control_flow.cpp in a reduced build whose models have no subgraphs.

#include "core/check.h"
#include "runtime/control_flow.h"

namespace tenspeed {

std::shared_ptr<const ControlFlow> make_control_flow(const Node& node,
                                                     const std::function<Program(const Graph&)>& /*compile*/) {
  fail(ErrorCode::NotImplemented, "{} is missing from this reduced build", node.operation);
}

}  // namespace tenspeed
