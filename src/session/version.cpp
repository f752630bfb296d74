#include "tenspeed/session.h"

namespace tenspeed {

std::string_view version() { return TENSPEED_VERSION; }

}  // namespace tenspeed
