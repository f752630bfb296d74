#include "diagnose/explain/findings.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "core/format.h"
#include "cpu/cpu_provider.h"
#include "session/config.h"

namespace tenspeed::diagnose {
namespace {

using Role = TimedStep::Role;
using StepTest = std::function<bool(const TimedStep&)>;

constexpr size_t kMostProblems = 5;
/// A smaller share is within the noise, unless what has it is wrong by itself.
constexpr double kLeastShare = 0.03;
/// For what no model is free of.
constexpr double kLargeShare = 0.15;

std::string percent(double share) { return share < 0.005 ? "Under 1%" : format("{:.0f}%", 100 * share); }

std::string count_of(size_t count, std::string_view one, std::string_view many) {
  return format("{} {}", count, count == 1 ? one : many);
}

std::string bytes_text(double bytes) {
  if (bytes >= 1e9) return format("{:.1f} GB", bytes / 1e9);
  return bytes >= 1e6 ? format("{:.1f} MB", bytes / 1e6) : format("{:.1f} kB", bytes / 1e3);
}

/// The keys, those with the most time first.
template <class Key>
std::vector<Key> by_time(const std::map<Key, double>& seconds) {
  std::vector<Key> keys;
  for (const auto& entry : seconds) keys.push_back(entry.first);
  std::ranges::stable_sort(keys, [&](const Key& a, const Key& b) { return seconds.at(a) > seconds.at(b); });
  return keys;
}

/// "a, b, c and 2 more"
std::string first_few(std::vector<std::string> items) {
  constexpr size_t kMostShown = 3;
  if (items.size() > kMostShown) {
    items[kMostShown] = format("{} more", items.size() - kMostShown);
    items.resize(kMostShown + 1);
  }
  if (items.size() < 2) return join(items, "");
  const std::string last = items.back();
  items.pop_back();
  return format("{} and {}", join(items, ", "), last);
}

std::string_view fusion_name(std::string_view pass) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"fold_conv_affine", "a convolution with its scale and shift"},
      {"fold_conv_pad", "a convolution with its padding"},
      {"fuse_attention", "attention"},
      {"fuse_epilogue", "a product with its activation or residual"},
      {"fuse_expansion", "a pointwise and a depthwise convolution"},
      {"fuse_gelu", "GELU"},
      {"fuse_hard_swish", "HardSwish"},
      {"fuse_layer_norm", "a layer norm"},
      {"fuse_silu", "SiLU"},
      {"use_integer_product", "an integer product"},
  };
  const auto* found = std::ranges::find(kNames, pass, [](const auto& entry) { return entry.first; });
  return found != std::end(kNames) ? found->second : pass;
}

/// Some of the steps, summed.
struct Group {
  double share = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  double weight_bytes = 0;
  double seconds_at_roof = 0;
  std::vector<int> nodes;  ///< the slowest first

  std::string opening() const {
    return format("{} of the time is in {}", percent(share), count_of(nodes.size(), "node", "nodes"));
  }
  std::string_view verb(std::string_view one, std::string_view many) const { return nodes.size() == 1 ? one : many; }
};

class Finder {
 public:
  Finder(const Explanation& explanation, const SessionOptions& options)
      : explanation_(explanation), options_(options), total_(explanation.step_seconds()) {}

  std::vector<Finding> find() {
    add_settings();
    const bool is_quiet = !add_noise();
    const auto first_problem = std::ssize(findings_);
    add_fallbacks();
    add_copies();
    add_plain_kernels();
    add_overridable_weights();
    add_near_misses();
    if (is_quiet) {
      add_matrix_limits();
      add_overhead();
    }
    std::stable_sort(findings_.begin() + first_problem, findings_.end(),
                     [](const Finding& a, const Finding& b) { return a.share > b.share; });
    findings_.resize(std::min(findings_.size(), first_problem + kMostProblems));
    add_matrix_work();
    add_slowest();
    return std::move(findings_);
  }

 private:
  const GraphView::Node& node(int position) const { return explanation_.after.nodes[position]; }

  std::string node_text(int position) const { return format("'{}' ({})", node(position).name, node(position).op); }

  Group group(const StepTest& belongs) const {
    Group sum;
    std::map<int, double> by_node;
    for (const TimedStep& step : explanation_.steps) {
      if (!belongs(step)) continue;
      by_node[step.node] += step.seconds;
      sum.seconds += step.seconds;
      sum.flops += step.flops;
      sum.bytes += step.bytes;
      sum.weight_bytes += step.weight_bytes;
      const double roof = explanation_.roof_of(step).flops_per_second;
      if (roof > 0) sum.seconds_at_roof += step.flops / roof;
    }
    sum.share = total_ > 0 ? sum.seconds / total_ : 0;
    sum.nodes = by_time(by_node);
    return sum;
  }

  /// What `text_of` says of the steps, without repeats, and for the slowest first.
  std::vector<std::string> texts_by_time(const StepTest& belongs,
                                         const std::function<std::string(const TimedStep&)>& text_of) const {
    std::map<std::string, double> seconds;
    for (const TimedStep& step : explanation_.steps) {
      if (belongs(step)) seconds[text_of(step)] += step.seconds;
    }
    return by_time(seconds);
  }

  void add(std::string kind, const Group& steps, std::string text, std::string advice) {
    findings_.push_back({std::move(kind), steps.share, std::move(text), std::move(advice), steps.nodes});
  }

  void add_settings() {
    const Report& report = explanation_.report;
    for (const Report::Provider& provider : report.providers) {
      if (!provider.available)
        add("setting", {}, format("{} was asked for and is not in use: {}.", provider.name, provider.reason), "");
    }
    if (!report.precision_reason.empty()) {
      add("setting", {}, format("Products are in {}: {}.", report.precision, report.precision_reason), "");
    }
    if (options_.level < OptimizationLevel::Layout) {
      add("setting", {},
          options_.level < OptimizationLevel::Extended
              ? "At this optimisation level nothing is fused, and each result is copied into the dense layout."
              : "At this optimisation level each result is copied into the dense layout.",
          "Leave the level at its default.");
    }
    const Config config = parse_config(options_.config);
    if (!config.disabled_passes.empty()) {
      add("setting", {}, format("The options turn off {}.", first_few(config.disabled_passes)),
          "Remove tenspeed.disable_passes.");
    }
    if (config.plain_kernels)
      add("setting", {}, "The options turn off the tuned kernels.", "Remove tenspeed.plain_kernels.");
  }

  /// Returns whether the runs were uneven. An interrupted step looks like a slow one.
  bool add_noise() {
    constexpr double kLeastSteadiness = 0.75;
    constexpr double kShortestJudged = 1e-4;
    const Explanation& runs = explanation_;
    if (runs.work_varies) {
      add("noise", {}, "The model does a different amount of work in each run, so these rates are rough.",
          "Shapes, work and memory are those of the first run.");
      return true;
    }
    if (runs.latency < kShortestJudged) return false;
    // A thread that waits for a device may sleep.
    const bool is_all_on_host =
        std::ranges::all_of(runs.steps, [](const TimedStep& step) { return step.provider == cpu::kProviderName; });
    std::string sign;
    if (is_all_on_host && runs.processor_share < kLeastSteadiness) {
      sign = format("this process had only {:.0f}% of a core", 100 * runs.processor_share);
    } else if (runs.fastest_latency < kLeastSteadiness * runs.latency) {
      sign = format("the median run took {:.1f} times as long as the fastest", runs.latency / runs.fastest_latency);
    }
    if (sign.empty()) return false;
    add("noise", {}, format("The machine was busy, so these times are rough: {}.", sign),
        "Measure again when it is idle.");
    return true;
  }

  void add_fallbacks() {
    const StepTest fell_back = [&](const TimedStep& step) {
      const std::vector<Report::Refusal>& refusals = node(step.node).refusals;
      // Shape arithmetic and control flow belong there.
      return step.provider == cpu::kProviderName && !refusals.empty() &&
             refusals.back().reason.find("stays on the host") == std::string::npos;
    };
    const Group steps = group(fell_back);
    if (steps.nodes.empty()) return;
    const std::vector<std::string> reasons = texts_by_time(
        fell_back, [&](const TimedStep& step) { return format("\"{}\"", node(step.node).refusals.back().reason); });
    add("fallback", steps,
        format("{} that fell back to the CPU, because {} says {}.", steps.opening(),
               node(steps.nodes[0]).refusals.back().provider, first_few(reasons)),
        "Export the model without those operators or types. Each border between providers also costs a copy and a "
        "wait.");
  }

  void add_copies() {
    const Group transfers = group([](const TimedStep& step) { return step.role == Role::Transfer; });
    if (transfers.share >= kLeastShare) {
      add("transfers", transfers,
          format("{} of the time goes to copying {} between the host and the device.", percent(transfers.share),
                 bytes_text(transfers.bytes / 2)),
          "Inputs and outputs that are bound to the device's memory need no copy.");
    }
    const Group layouts = group([](const TimedStep& step) { return step.role == Role::LayoutCopy; });
    if (layouts.share >= kLeastShare) {
      add("layout", layouts,
          format("{} of the time goes to copying {} into another layout, most of all for {}.", percent(layouts.share),
                 bytes_text(layouts.bytes / 2), node_text(layouts.nodes[0])),
          "Transposes and slices are free until a node needs its operand in a certain order.");
    }
  }

  void add_plain_kernels() {
    const StepTest is_plain = [](const TimedStep& step) { return step.kernel == "plain"; };
    const Group steps = group(is_plain);
    if (steps.share < kLeastShare || parse_config(options_.config).plain_kernels) return;
    const std::vector<std::string> kinds = texts_by_time(is_plain, [](const TimedStep& step) {
      return step.dtype == DType::Undefined ? step.op : format("{} of {}", step.op, step.dtype);
    });
    add("plain_kernels", steps, format("{} with no tuned kernel: {}.", steps.opening(), first_few(kinds)),
        "A plain kernel uses one thread. Most tuned ones are for float32 and bytes.");
  }

  void add_overridable_weights() {
    const auto is_overridable = [&](const GraphView::Operand& input) {
      return input.from != GraphView::kConstant && node(input.from).kind == GraphView::Kind::Overridable;
    };
    const Group steps =
        group([&](const TimedStep& step) { return std::ranges::any_of(node(step.node).inputs, is_overridable); });
    if (steps.share < kLeastShare) return;
    add("overridable_weights", steps,
        format("{} whose weights are listed among the graph's inputs, so that they cannot be folded or packed at load.",
               steps.opening()),
        "Remove the initializers from the inputs; in PyTorch, export with keep_initializers_as_inputs=False.");
  }

  void add_near_misses() {
    std::map<std::string, std::vector<const MissedFusion*>> by_pass;
    for (const MissedFusion& miss : explanation_.near_misses) by_pass[miss.pass].push_back(&miss);
    for (const auto& [pass, misses] : by_pass) {
      std::set<int> nodes;
      for (const MissedFusion* miss : misses) nodes.insert(miss->nodes.begin(), miss->nodes.end());
      // A product has to run anyway. Only these passes would change how.
      const bool spares_products =
          pass == "fuse_attention" || pass == "fuse_expansion" || pass == "use_integer_product";
      const Group steps = group(
          [&](const TimedStep& step) { return nodes.contains(step.node) && (spares_products || step.flops == 0); });
      if (steps.share < kLeastShare / 3) continue;
      const auto has_slowest = [&](const MissedFusion* miss) {
        return std::ranges::count(miss->nodes, steps.nodes[0]) > 0;
      };
      const std::string& reason = (*std::ranges::find_if(misses, has_slowest))->reason;
      add("near_miss", steps,
          format("{} that nearly fused as {}{}.", steps.opening(), fusion_name(pass),
                 misses.size() == 1 ? ", but " + reason
                                    : format(", in {} places. In the slowest, {}", misses.size(), reason)),
          "It fuses if the model can be exported without that.");
    }
  }

  void add_matrix_limits() {
    constexpr double kFarBelow = 0.25;
    const auto share_of_roof = [&](const TimedStep& step) {
      const double roof = explanation_.roof_of(step).flops_per_second;
      return roof > 0 && step.seconds > 0 ? step.flops / step.seconds / roof : 1;
    };
    const Group slow =
        group([&](const TimedStep& step) { return step.kernel != "plain" && share_of_roof(step) < kFarBelow; });
    if (slow.share >= kLargeShare) {
      add("below_roof", slow,
          format("{} whose products reach only {:.0f}% of this machine's limit for them, most of all {}.",
                 slow.opening(), 100 * slow.seconds_at_roof / slow.seconds, node_text(slow.nodes[0])),
          "Products that are small or narrow cannot fill the machine. Try a larger batch, or fewer threads and more "
          "callers.");
    }
    const Group streaming = group([&](const TimedStep& step) {
      return explanation_.roof_of(step).is_memory && step.weight_bytes > step.bytes / 2 &&
             share_of_roof(step) >= kFarBelow;
    });
    if (streaming.share >= kLargeShare) {
      add("memory_bound", streaming,
          format("{} that {} for weights, not for arithmetic: {} a run, at {:.0f} GB/s.", streaming.opening(),
                 streaming.verb("waits", "wait"), bytes_text(streaming.weight_bytes),
                 streaming.bytes / streaming.seconds / 1e9),
          "Quantise the weights, or run a larger batch, which reads them no more often.");
    }
  }

  void add_overhead() {
    // The first figure includes the cost of observing, and the second the machine's drift between runs.
    const double share = std::min(explanation_.share_outside_kernels, 1 - total_ / explanation_.fastest_latency);
    if (!(share >= kLargeShare)) return;
    add("overhead", {.share = share},
        format("{} of a run passes outside its kernels: in control flow, planning and allocation.", percent(share)),
        "Fewer, larger steps, and shapes that do not depend on the data, spend less there.");
  }

  void add_matrix_work() {
    const Group steps = group([&](const TimedStep& step) { return explanation_.roof_of(step).flops_per_second > 0; });
    if (steps.share < kLargeShare) return;
    constexpr double kNearRoof = 0.6;
    const double efficiency = steps.seconds_at_roof / steps.seconds;
    add("matrix_work", steps,
        format("{} of the time is matrix work: {:.3g} GFLOP at {:.0f} GFLOP/s, which is {:.0f}% of this machine's "
               "limit for it.",
               percent(steps.share), steps.flops / 1e9, steps.flops / steps.seconds / 1e9, 100 * efficiency),
        efficiency >= kNearRoof ? "That part gets much faster only with less work, lower precision or more hardware."
                                : "");
  }

  void add_slowest() {
    const Group all = group([](const TimedStep& /*step*/) { return true; });
    if (all.nodes.empty())
      return add("slowest", all, "No kernel runs: the outputs are inputs, constants or sizes.", "");
    const auto label = [](const TimedStep& step) { return step.role == Role::LayoutCopy ? "layout copies" : step.op; };
    std::vector<std::string> kinds = texts_by_time([](const TimedStep& /*step*/) { return true; }, label);
    kinds.resize(std::min<size_t>(kinds.size(), 3));
    for (std::string& kind : kinds) {
      kind += format(" ({:.0f}%)", 100 * group([&](const TimedStep& step) { return label(step) == kind; }).share);
    }
    const Group slowest = group([&](const TimedStep& step) { return step.node == all.nodes[0]; });
    add("slowest", slowest,
        format("{} of the time is in the slowest node, {}. By operator, most goes to {}.", percent(slowest.share),
               node_text(all.nodes[0]), first_few(kinds)),
        "");
  }

  const Explanation& explanation_;
  const SessionOptions& options_;
  double total_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> findings_of(const Explanation& explanation, const SessionOptions& options) {
  return Finder(explanation, options).find();
}

}  // namespace tenspeed::diagnose
