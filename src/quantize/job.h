#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tenspeed/options.h"

namespace tenspeed::quantize {

/// What every step of the work needs besides the model.
struct Job {
  /// For running the model. Its `threads` also bounds the tools' own work.
  SessionOptions session;
  /// Hears, on the calling thread, how far a task is. What it throws ends the work.
  std::function<void(std::string_view task, int64_t done, int64_t total)> progress = [](auto...) {};
};

}  // namespace tenspeed::quantize
