#include "diagnose/check/blame.h"

#include <algorithm>
#include <cmath>

#include "core/format.h"
#include "cpu/cpu_provider.h"
#include "session/config.h"

namespace tenspeed::diagnose {
namespace {

constexpr const char* kPassesEntry = "tenspeed.disable_passes";

class Blamer {
 public:
  Blamer(Fault& fault, const SessionOptions& options) : fault_(fault), options_(options) {}

  /// The last pass that the fault needs. One that only cleared its way also keeps it from firing when it is off.
  std::string pass() const {
    std::vector<std::pair<std::string, Report>> cures;
    for (const Report::Pass& pass : fault_.outcome.report.passes) {
      SessionOptions changed = options_;
      changed.config[kPassesEntry] = without(pass.name);
      Outcome outcome = fault_.trial.run(changed);
      if (!fault_.trial.wrong_output(outcome)) cures.emplace_back(pass.name, std::move(outcome.report));
    }
    std::ranges::reverse(cures);
    const auto others_that_still_fire = [&](const auto& cure) {
      return std::ranges::count_if(cures, [&](const auto& other) {
        return std::ranges::count(cure.second.passes, other.first, &Report::Pass::name) > 0;
      });
    };
    return cures.empty() ? "" : std::ranges::max_element(cures, {}, others_that_still_fire)->first;
  }
  std::string without(const std::string& pass) const {
    std::vector<std::string> names = parse_config(options_.config).disabled_passes;
    names.push_back(pass);
    return join(names, ",");
  }

  // Each gives the flags that make the fault go, or nothing.

  std::string cure_by_provider() const {
    if (options_.providers.empty()) return "";
    return cure([](SessionOptions& options) { options.providers.clear(); },
                format("--provider {}", cpu::kProviderName));
  }
  /// Other code for the same graph.
  std::string cure_by_other_kernel() const {
    std::string flags;
    if (fault_.outcome.report.threads > 1)
      flags = cure([](SessionOptions& options) { options.threads = 1; }, "--threads 1");
    if (flags.empty() && fault_.outcome.report.precision == "bf16") {
      flags = cure([](SessionOptions& options) { options.config.erase("tenspeed.precision"); }, "--precision fp32");
    }
    for (const char* isa : {"avx2", "baseline"}) {
      if (flags.empty()) flags = cure_by_entry("tenspeed.isa", isa);
    }
    return flags;
  }
  std::string cure_by_plain_kernels() const { return cure_by_entry("tenspeed.plain_kernels", "1"); }
  std::string cure_by_level(OptimizationLevel level) const {
    if (level >= options_.level) return "";
    return cure([=](SessionOptions& options) { options.level = level; }, format("--level {}", level_name(level)));
  }

 private:
  std::string cure(const std::function<void(SessionOptions&)>& change, const std::string& flags) const {
    SessionOptions changed = options_;
    change(changed);
    return fault_.trial.is_wrong_with(changed) ? "" : flags;
  }
  std::string cure_by_entry(const std::string& key, const std::string& value) const {
    return cure([&](SessionOptions& options) { options.config[key] = value; }, format("--config {}={}", key, value));
  }

  Fault& fault_;
  const SessionOptions& options_;
};

/// Which of the optimised graph's nodes does the work of this one.
const Report::Node* step_of(const Report& report, const Node* node) {
  const Report::Node* last_working = nullptr;
  for (const Report::Node& step : report.nodes) {
    if (step.kernel == "view" || step.kernel == "shape") continue;
    if (node && (step.name == node->name || std::ranges::count(step.sources, node->name) > 0)) return &step;
    last_working = &step;
  }
  return last_working;
}

/// Sets the kind and the option, and returns the culprit in words.
std::string find_culprit(const Blamer& blamer, CheckResult::Finding& finding) {
  finding.pass_name = blamer.pass();
  const std::string pass_flags =
      finding.pass_name.empty() ? "" : format("--config {}={}", kPassesEntry, blamer.without(finding.pass_name));
  const auto conclude = [&](const char* kind, const std::string& option, std::string culprit) {
    finding.kind = kind;
    finding.option = option;
    return culprit;
  };
  const std::string kernel = finding.kernel.empty() ? "a kernel" : format("the kernel '{}'", finding.kernel);
  if (const std::string flags = blamer.cure_by_provider(); !flags.empty()) {
    return conclude("provider", pass_flags.empty() ? flags : pass_flags, format("{} of {}", kernel, finding.provider));
  }
  const std::string plain_flags = blamer.cure_by_plain_kernels();
  if (plain_flags.empty() && !pass_flags.empty()) {
    finding.kernel.clear();
    return conclude("pass", pass_flags, format("the pass '{}'", finding.pass_name));
  }
  if (!plain_flags.empty()) {
    if (const std::string flags = blamer.cure_by_other_kernel(); !flags.empty())
      return conclude("kernel", flags, kernel);
    // The plain kernels run a fused node's body, so they cannot tell what the pass says of it from what a kernel does.
    if (!pass_flags.empty()) {
      return conclude("fusion", pass_flags,
                      format("the pass '{}' or {} that runs its result", finding.pass_name, kernel));
    }
  }
  if (const std::string flags = blamer.cure_by_level(OptimizationLevel::Extended); !flags.empty()) {
    return conclude("layout", flags, format("the memory layout, or how {} follows it", kernel));
  }
  if (!plain_flags.empty()) return conclude("kernel", plain_flags, kernel);
  return conclude("unknown", blamer.cure_by_level(OptimizationLevel::DisableAll), "no single pass or kernel");
}

std::string describe_symptom(const Fault& fault) {
  if (!fault.outcome.failure.empty()) return format("fails with \"{}\"", fault.outcome.failure);
  const double error = fault.outcome.errors[fault.output];
  return std::isinf(error) ? "gives another shape, a NaN or an infinity" : format("is off by {:.3g}", error);
}

}  // namespace

CheckResult::Finding blame(Fault& fault, const Setting& setting) {
  const CheckResult::Run& run = setting.run;
  CheckResult::Finding finding{.within = fault.within,
                               .level = run.level,
                               .precision = run.precision,
                               .provider = run.provider,
                               .error = fault.outcome.errors[fault.output]};
  const Node* node = fault.trial.graph().outputs()[fault.output]->producer();
  const Report::Node* step = step_of(fault.outcome.report, node);
  if (step != nullptr) finding.kernel = step->kernel;
  for (const Node* member : fault.trial.graph().nodes()) {
    finding.nodes.push_back(member->name);
    // A fused node is known by the node that does most of its work.
    if (step != nullptr && !step->sources.empty() && step->name == member->name) node = member;
  }
  if (node != nullptr) {
    finding.node = node->name;
    finding.op = to_string(node->operation);
  }
  const std::string culprit = find_culprit(Blamer(fault, setting.options), finding);
  const size_t others = std::max<size_t>(finding.nodes.size(), 1) - 1;
  finding.message = format("At level {} in {} on {}, {}{}{} {} although its inputs are right. The cause is {}.",
                           run.level, run.precision, run.provider, node != nullptr ? to_string(*node) : "an output",
                           fault.within.empty() ? "" : format(" in '{}'", fault.within),
                           others == 0 ? "" : format(", with {} more,", others), describe_symptom(fault), culprit);
  return finding;
}

}  // namespace tenspeed::diagnose
