#include "diagnose/explain/explain.h"

#include <algorithm>

#include "core/format.h"
#include "feeds.h"
#include "table.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

using diagnose::Explanation;
using diagnose::TimedStep;

std::string slowest_steps(const Explanation& explanation) {
  constexpr size_t kMostRows = 10;
  std::vector<TimedStep> steps = explanation.steps;
  std::ranges::stable_sort(steps, std::greater(), &TimedStep::seconds);
  steps.resize(std::min(steps.size(), kMostRows));
  const double total = explanation.step_seconds();
  Table table("rrrlll", {"ms", "%", "% of roof", "Operator", "Kernel", "Node"});
  for (const TimedStep& step : steps) {
    const double at_roof = explanation.roof_of(step).flops_per_second * step.seconds;
    table.add({format("{:.3f}", step.seconds * 1e3), format("{:.1f}", total > 0 ? 100 * step.seconds / total : 0),
               at_roof > 0 ? format("{:.0f}", 100 * step.flops / at_roof) : "", step.op, step.kernel,
               explanation.after.nodes[step.node].name});
  }
  return table.text();
}

std::string text_of(const Explanation& explanation, const std::string& page) {
  std::string text;
  for (const diagnose::Finding& finding : explanation.findings) {
    text += format("* {}\n", without_controls(finding.text));
    if (!finding.advice.empty()) text += format("  {}\n", finding.advice);
  }
  text += "\n" + slowest_steps(explanation);
  text +=
      format("Latency: {:.3f} ms; runs: {}; threads: {}; nodes: {} before optimisation, {} after; near misses: {}\n",
             explanation.latency * 1e3, explanation.runs, explanation.report.threads,
             explanation.before.operator_count(), explanation.after.operator_count(), explanation.near_misses.size());
  return text + (page.empty() ? "Add -o page.html for the graphs, the roofline and every step.\n"
                              : format("Wrote {}\n", without_controls(page)));
}

class Explain final : public Tool {
 public:
  Description describe() const override { return {"explain", "Say where a model's time goes, in words and on a page"}; }

  void declare(Flags& flags) override {
    flags.text("-o,--output", "FILE", options_.page, "The .html page to write");
    flags.number("--seconds", 0, 86400, options_.seconds, "How long to time runs; 2 by default");
  }

  Answer run(const Arguments& arguments) override {
    ProgressDisplay display(arguments.session.log_severity);
    const Explanation explanation = diagnose::explain(read_subject(arguments, display), options_);
    return {to_json(explanation, options_.page), text_of(explanation, options_.page)};
  }

 private:
  diagnose::ExplainOptions options_;
};

}  // namespace

void register_explain(Tools& tools) { tools.push_back(std::make_shared<Explain>()); }

}  // namespace tenspeed::cli
