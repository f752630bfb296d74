#pragma once

#include <vector>

#include "diagnose/explain/explanation.h"
#include "passes/near_miss.h"

namespace tenspeed::diagnose {

/// Each of the near misses once, without those whose nodes a later rewrite has fused or removed after all.
std::vector<MissedFusion> missed_fusions(const std::vector<passes::NearMiss>& misses, const GraphView& before,
                                         const GraphView& after);

}  // namespace tenspeed::diagnose
