#include "step_times.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace tenspeed::cli {

std::vector<Share> time_steps(const Session& session, std::span<const Feed> feeds, size_t runs) {
  std::vector<Share> steps;
  std::vector<std::vector<double>> seconds;  // by step and run; a step in a loop is called many times a run
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions;
  size_t run = 0;
  RunOptions options;
  options.on_step = [&](const StepTime& time) {
    Share step{std::string(time.node), std::string(time.op), std::string(time.kernel)};
    const auto [entry, is_new] = positions.try_emplace({step.node, step.op, step.kernel}, steps.size());
    if (is_new) {
      steps.push_back(std::move(step));
      seconds.emplace_back(runs);
    }
    seconds[entry->second][run] += time.seconds;
    if (run > 0) return;
    ++steps[entry->second].calls;
    steps[entry->second].flops += time.flops;
  };
  for (; run < runs; ++run) session.run(feeds, {}, &options);

  for (size_t i = 0; i < steps.size(); ++i) {
    std::sort(seconds[i].begin(), seconds[i].end());
    steps[i].seconds = percentile(seconds[i], 50);
  }
  return steps;
}

std::vector<Share> totals_by_kernel(const std::vector<Share>& steps) {
  std::vector<Share> totals;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const Share& step : steps) {
    const auto [entry, is_new] = positions.try_emplace({step.op, step.kernel}, totals.size());
    if (is_new) totals.push_back({.op = step.op, .kernel = step.kernel});
    totals[entry->second].calls += step.calls;
    totals[entry->second].seconds += step.seconds;
    totals[entry->second].flops += step.flops;
  }
  std::sort(totals.begin(), totals.end(), [](const Share& a, const Share& b) { return a.seconds > b.seconds; });
  return totals;
}

double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[std::max<size_t>((sorted.size() * percent + 99) / 100, 1) - 1];
}

}  // namespace tenspeed::cli
