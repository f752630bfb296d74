#include "runtime/program.h"

#include "core/format.h"

namespace tenspeed {

std::string to_string(const Step& step) { return format("node '{}' ({})", step.name, step.operation); }

}  // namespace tenspeed
