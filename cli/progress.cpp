#include "progress.h"

#include <unistd.h>

#include <cstdio>

#include "core/format.h"

namespace tenspeed::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

ProgressDisplay::ProgressDisplay(int log_severity)
    : log_severity_(log_severity), overwrites_(log_severity == 2 && isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() {
  if (overwrites_ && has_shown_) std::fputs(kClearLine, stderr);
}

void ProgressDisplay::show(std::string_view task, int64_t done, int64_t total) {
  const std::chrono::milliseconds pause(overwrites_ ? 100 : 5000);
  if (log_severity_ > 2 || (log_severity_ == 2 && Clock::now() - last_shown_ < pause)) return;
  const std::string text = format("{}: {}%", task, total > 0 ? 100 * done / total : 100);
  std::fputs((overwrites_ ? kClearLine + text : "tenspeed: " + text + "\n").c_str(), stderr);
  last_shown_ = Clock::now();
  has_shown_ = true;
}

}  // namespace tenspeed::cli
