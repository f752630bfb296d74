#pragma once

#include <cstdint>

namespace tenspeed {

/// For a node that has no seed: another at each call.
uint32_t next_random_seed();

/// Makes the seeds that follow repeatable, in the whole process.
void set_random_seed(int64_t seed);

}  // namespace tenspeed
