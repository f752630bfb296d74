#pragma once

namespace tenspeed {

/// Whether the processor has Intel's tiles for bytes and bfloat16, and the system lets this process use them. The first
/// call asks it to.
bool may_use_amx();

}  // namespace tenspeed
