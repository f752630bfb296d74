#pragma once

namespace tenspeed {

/// How many cores the process can keep busy: the physical cores in its affinity mask, capped by its cgroup's quota.
int usable_cores();

}  // namespace tenspeed
