#include "core/log.h"

#include <cstdio>

namespace tenspeed {

void Logger::write(Severity severity, const std::string& message) const {
  if (sink_) return sink_(static_cast<int>(severity), message);
  std::fprintf(stderr, "tenspeed: %s\n", message.c_str());
}

}  // namespace tenspeed
