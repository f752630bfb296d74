#pragma once

#include <string_view>

#include "core/format.h"

namespace tenspeed {

enum class Severity { Verbose, Info, Warning, Error };

/// Writes to stderr. The library logs only at Info and below, so it is silent unless asked.
class Logger {
 public:
  explicit Logger(int threshold = static_cast<int>(Severity::Warning)) : threshold_(threshold) {}

  bool wants(Severity severity) const { return static_cast<int>(severity) >= threshold_; }

  template <class... Args>
  void log(Severity severity, std::string_view pattern, const Args&... arguments) const {
    if (wants(severity)) write(format(pattern, arguments...));
  }

 private:
  static void write(const std::string& message);

  int threshold_;
};

}  // namespace tenspeed
