#pragma once

// Processors that mix fast cores with slow ones. A slow core that takes a task keeps the others waiting for it.

#include <span>
#include <string>
#include <vector>

namespace tenspeed {

/// Those of the CPUs that are not of a much slower kind than the fastest. `root` is where /sys is found.
std::vector<int> big_cores_among(std::span<const int> cpus, const std::string& root);

/// Of the calling thread's affinity mask. Empty unless that has slow cores too, and on all but Arm64 Linux.
std::vector<int> big_cores();

/// Keeps the calling thread on those CPUs, if the system allows.
void stay_on(std::span<const int> cpus);

}  // namespace tenspeed
