#pragma once

// Runs a model a stage at a time, so that it need not fit in memory. Errors name the sample.

#include <functional>
#include <span>

#include "quantize/job.h"
#include "quantize/samples.h"

namespace tenspeed::quantize {

/// The value lasts only as long as the call.
using Watcher = std::function<void(size_t sample, size_t edge, const Value& value)>;

/// Shows the watcher the value of each of these edges of the main graph, for each sample. Progress goes by `task`.
void watch(const Model& model, std::span<const Sample> samples, std::span<const Edge* const> edges,
           const Watcher& watcher, std::string_view task, const Job& job);

/// The seconds of a run once the caches are warm: the median of those that fit in about `seconds`, and of 3 at least.
double time_run(const Model& model, const Sample& sample, double seconds, const Job& job);

}  // namespace tenspeed::quantize
