#pragma once

namespace tenspeed {

/// A hash of the engine's code, which the build writes. The command, the library and the module of one build agree.
const char* build_id();

}  // namespace tenspeed
