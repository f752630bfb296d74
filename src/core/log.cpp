#include "core/log.h"

#include <cstdio>

namespace tenspeed {

void Logger::write(const std::string& message) { std::fprintf(stderr, "tenspeed: %s\n", message.c_str()); }

}  // namespace tenspeed
