#pragma once

#include <memory>

#include "cuda/options.h"

namespace tenspeed::cuda {

/// The CUDA provider or, if the options say so, the engine builder, which is the same with a tuner and caches.
std::unique_ptr<Provider> make_provider(Options options, const SessionOptions& session);

}  // namespace tenspeed::cuda
