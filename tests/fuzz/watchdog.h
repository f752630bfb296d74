#pragma once

// Tells faults from work that is merely big. A program that links this has a few megabytes for tensors, and as much for
// any other single allocation; more is an exception. What fits in that is over in moments, unless it is a Loop, which
// must obey RunOptions::terminate. Anything else that goes on for seconds is a hang.

#include "tenspeed/options.h"

namespace tenspeed::fuzz {

/// Aborts the process if it lives too long. It counts processor time, so a busy machine raises no alarm.
class Watchdog {
 public:
  Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Their terminate flag will be set soon.
  const RunOptions* options_for_a_run();
};

}  // namespace tenspeed::fuzz
