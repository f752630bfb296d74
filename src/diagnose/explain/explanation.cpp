#include "diagnose/explain/explanation.h"

#include <algorithm>

namespace tenspeed::diagnose {

size_t GraphView::operator_count() const {
  return std::ranges::count_if(nodes, [](const Node& node) { return !node.is_port() && node.kind != Kind::Copy; });
}

double Explanation::step_seconds() const {
  double total = 0;
  for (const TimedStep& step : steps) total += step.seconds;
  return total;
}

Roof Explanation::roof_of(const TimedStep& step) const {
  const auto own = std::ranges::find(peaks, step.provider, &Peaks::provider);
  if (own == peaks.end() || step.flops <= 0 || step.bytes <= 0) return {};
  const double arithmetic = step.multiplies_integers() ? own->integer_ops_per_second : own->flops_per_second;
  const double memory = own->memory_bytes_per_second * step.flops / step.bytes;
  return {std::min(arithmetic, memory), memory < arithmetic};
}

}  // namespace tenspeed::diagnose
