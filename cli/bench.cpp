#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands.h"
#include "core/check.h"
#include "core/stopwatch.h"
#include "diagnose/peak_rate.h"
#include "feeds.h"
#include "json_output.h"
#include "step_times.h"
#include "table.h"

namespace tenspeed::cli {
namespace {

double time_run(const Session& session, std::span<const Feed> feeds) {
  const Stopwatch watch;
  session.run(feeds);
  return watch.seconds();
}

double time_first_run(const Session& session, std::span<const Feed> feeds) {
  try {
    return time_run(session, feeds);
  } catch (const Error& error) {
    std::vector<std::string> inputs;
    for (const Feed& feed : feeds) inputs.push_back(format("'{}' {}", feed.name, feed.value));
    fail(error.code(), "{}; the inputs were {}, which --shape and --input change", error.what(), join(inputs, ", "));
  }
}

// Sorted.
std::vector<double> time_runs(const Session& session, std::span<const Feed> feeds, const Arguments& arguments) {
  constexpr int64_t kMostSamples = 10'000'000;
  for (int64_t i = 0; i < arguments.warmup; ++i) session.run(feeds);
  const int64_t most_runs = arguments.runs > 0 ? arguments.runs : kMostSamples;
  std::vector<double> seconds;
  const Stopwatch watch;
  do {
    seconds.push_back(time_run(session, feeds));
  } while (std::ssize(seconds) < most_runs && (arguments.runs > 0 || watch.seconds() < arguments.seconds));
  std::sort(seconds.begin(), seconds.end());
  return seconds;
}

std::string json_milliseconds(double seconds) { return json_number(std::round(seconds * 1e9) / 1e6); }
std::string text_milliseconds(double seconds) {
  return seconds < 1e-4 ? format("{:.5f}", seconds * 1e3) : format("{:.3f}", seconds * 1e3);
}

/// A pace of matrix work, beside the machine's peak.
struct Rate {
  Rate(double count, double seconds, double peak)
      : flops(count),
        gigaflops_per_second(seconds > 0 ? count / seconds / 1e9 : 0),
        share(gigaflops_per_second * 1e9 / peak) {}

  void add_to(JsonFields& fields) const {
    fields.emplace_back("flops", format("{:.0f}", flops));
    fields.emplace_back("gflops_per_second", format("{:.3f}", gigaflops_per_second));
    fields.emplace_back("share_of_peak", format("{:.4f}", share));
  }
  std::string text() const { return flops > 0 ? format("{:.1f}", gigaflops_per_second) : ""; }
  std::string percent() const { return flops > 0 ? format("{:.0f}", 100 * share) : ""; }

  double flops;
  double gigaflops_per_second;
  double share;
};

/// Gathers the JSON and the tables side by side.
struct Findings {
  JsonFields fields;
  std::string text;

  void add_inputs(const std::vector<Feed>& feeds) {
    JsonFields inputs;
    Table table("ll", {"Input", "Value"});
    for (const auto& [name, value, device] : feeds) {
      inputs.emplace_back(name, value.is_tensor() ? json_object(json_type_fields(value.tensor())) : "null");
      table.add({std::string(name), to_string(value)});
    }
    fields.emplace_back("inputs", json_object(inputs));
    text += table.text();
  }

  void add_shares(const std::string& key, const std::vector<Share>& shares, double peak, bool by_node) {
    double total = 0;
    for (const Share& share : shares) total += share.seconds;
    std::vector<std::string> items;
    Table table("rrrrrlll", {"ms", "%", "GFLOP/s", "% of peak", "Calls", "Operator", "Kernel", by_node ? "Node" : ""});
    for (const Share& share : shares) {
      const std::string calls = std::to_string(share.calls);
      JsonFields item = {{"op", json_string(share.op)},
                         {"kernel", json_string(share.kernel)},
                         {"calls", calls},
                         {"ms", json_milliseconds(share.seconds)}};
      const Rate rate(share.flops, share.seconds, peak);
      rate.add_to(item);
      if (by_node) item.emplace(item.begin(), "node", json_string(share.node));
      items.push_back(json_object(item));
      const std::string percent = format("{:.1f}", total > 0 ? 100 * share.seconds / total : 0);
      table.add({text_milliseconds(share.seconds), percent, rate.text(), rate.percent(), calls, share.op, share.kernel,
                 share.node});
    }
    fields.emplace_back(key, json_array(items));
    text += table.text();
  }

  void add_steps(const std::vector<Share>& steps, double peak, double run_seconds) {
    add_shares("steps", steps, peak, true);
    add_shares("kernels", totals_by_kernel(steps), peak, false);
    double flops = 0;
    for (const Share& step : steps) flops += step.flops;
    const Rate rate(flops, run_seconds, peak);
    rate.add_to(fields);
    fields.emplace_back("peak_gflops_per_second", format("{:.3f}", peak / 1e9));
    text += format("Matrix work: {:.3g} GFLOP at {:.1f} GFLOP/s, {:.0f}% of the peak of {:.1f}\n\n", flops / 1e9,
                   rate.gigaflops_per_second, 100 * rate.share, peak / 1e9);
  }

  void add_latency(const std::vector<double>& sorted) {
    const double mean = std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(sorted.size());
    const std::pair<std::string, double> figures[] = {
        {"min", sorted.front()},         {"p50", percentile(sorted, 50)}, {"p90", percentile(sorted, 90)},
        {"p99", percentile(sorted, 99)}, {"max", sorted.back()},          {"mean", mean},
    };
    JsonFields latency;
    std::vector<std::string> heading = {"Latency"};
    std::vector<std::string> row = {"ms"};
    for (const auto& [name, seconds] : figures) {
      latency.emplace_back(name, json_milliseconds(seconds));
      heading.push_back(name);
      row.push_back(text_milliseconds(seconds));
    }
    fields.emplace_back("runs", std::to_string(sorted.size()));
    fields.emplace_back("latency_ms", json_object(latency));
    Table table("lrrrrrr", heading);
    table.add(row);
    text += table.text();
  }
};

}  // namespace

Answer bench(const Arguments& arguments) {
  const Stopwatch watch;
  const Session session(arguments.model, arguments.session);
  const double load = watch.seconds();
  std::vector<Feed> feeds = read_feeds(session, arguments);
  make_up_feeds(session, arguments.shapes, feeds);
  const double first_run = time_first_run(session, feeds);
  const std::vector<double> seconds = time_runs(session, feeds, arguments);

  const Report& report = session.report();
  Findings findings{{{"instruction_set", json_string(report.instruction_set)},
                     {"precision", json_string(report.precision)},
                     {"cache", json_string(report.cache.status)},
                     {"threads", std::to_string(report.threads)},
                     {"load_ms", json_milliseconds(load)},
                     {"first_run_ms", json_milliseconds(first_run)}}};
  findings.add_inputs(feeds);
  if (arguments.steps) {
    // Timing the steps slows a run down, so it has runs of its own.
    constexpr size_t kMostStepRuns = 101;
    const std::vector<Share> steps = time_steps(session, feeds, std::min(seconds.size(), kMostStepRuns));
    findings.add_steps(steps, diagnose::peak_flops_per_second(report), percentile(seconds, 50));
  }
  findings.add_latency(seconds);
  findings.text +=
      format("Runs: {}; threads: {}; instruction set: {}; precision: {}; cache: {}; load: {} ms; first run: {} ms\n",
             seconds.size(), report.threads, report.instruction_set, report.precision, report.cache.status,
             text_milliseconds(load), text_milliseconds(first_run));
  return {json_object(findings.fields), findings.text};
}

}  // namespace tenspeed::cli
