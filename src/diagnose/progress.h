#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tenspeed::diagnose {

/// Hears, on the calling thread, how far a task is. What it throws ends the work.
using Progress = std::function<void(std::string_view task, int64_t done, int64_t total)>;

}  // namespace tenspeed::diagnose
