#pragma once

#include "cuda/stream.h"

namespace tenspeed::cuda {

/// Captures the calls as one CUDA graph, with the independent ones side by side. When a call's pointers change, its
/// kernels get their new arguments in place. Null if the driver or a library cannot capture them.
std::unique_ptr<Replay> record_graph(CudaStream& stream, std::span<const DeviceCall> calls);

}  // namespace tenspeed::cuda
