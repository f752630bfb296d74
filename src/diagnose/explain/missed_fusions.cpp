#include "diagnose/explain/missed_fusions.h"

#include <algorithm>
#include <set>

#include "diagnose/explain/graph_views.h"
#include "ops/fused.h"

namespace tenspeed::diagnose {

std::vector<MissedFusion> missed_fusions(const std::vector<passes::NearMiss>& misses, const GraphView& before,
                                         const GraphView& after) {
  const auto positions = positions_by_name(before);
  std::vector<std::vector<int>> heirs(before.nodes.size());
  for (size_t i = 0; i < after.nodes.size(); ++i) {
    for (const int source : after.nodes[i].sources) heirs[source].push_back(static_cast<int>(i));
  }

  std::vector<MissedFusion> fusions;
  std::set<std::pair<std::string, std::set<int>>> seen;
  for (const passes::NearMiss& miss : misses) {
    // It only prepares attention, whose own near miss says more.
    if (miss.pass == "merge_masks") continue;
    std::set<int> sources;
    std::set<int> nodes;
    for (const std::string& name : miss.nodes) {
      const int source = find_source(positions, name);
      if (source < 0) continue;
      sources.insert(source);
      nodes.insert(heirs[source].begin(), heirs[source].end());
    }
    // Any arithmetic can end up in one Elementwise node, which is still slower than the kernel that it missed.
    const bool is_settled =
        miss.nodes.size() > 1 && nodes.size() == 1 && after.nodes[*nodes.begin()].op != fused::kElementwise;
    if (nodes.empty() || is_settled || !seen.emplace(miss.pass, nodes).second) continue;
    fusions.push_back({miss.pass, miss.reason, {sources.begin(), sources.end()}, {nodes.begin(), nodes.end()}});
  }
  return fusions;
}

}  // namespace tenspeed::diagnose
