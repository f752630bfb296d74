#pragma once

#include <functional>
#include <string_view>

#include "core/format.h"

namespace tenspeed {

enum class Severity { Verbose, Info, Warning, Error };

/// Writes to the sink, or else to stderr. The library logs only at Info and below, so it is silent unless asked.
class Logger {
 public:
  using Sink = std::function<void(int severity, const std::string& message)>;

  explicit Logger(int threshold = static_cast<int>(Severity::Warning), Sink sink = {})
      : threshold_(threshold), sink_(std::move(sink)) {}

  bool wants(Severity severity) const { return static_cast<int>(severity) >= threshold_; }

  template <class... Args>
  void log(Severity severity, std::string_view pattern, const Args&... arguments) const {
    if (wants(severity)) write(severity, format(pattern, arguments...));
  }

 private:
  void write(Severity severity, const std::string& message) const;

  int threshold_;
  Sink sink_;
};

}  // namespace tenspeed
