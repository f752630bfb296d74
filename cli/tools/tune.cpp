#include "diagnose/tune/tune.h"

#include "core/format.h"
#include "feeds.h"
#include "sample_files.h"
#include "stage/settings_file.h"
#include "table.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

using namespace diagnose::tuning;

std::string trade_offs(const Outcome& outcome) {
  Table table("lllrrrrrrrrl", {"Precision", "Provider", "Level", "Threads", "Callers", "Batch", "ms", "Items/s", "MiB",
                               "Error", "Gain", "Against the best before it"});
  for (const Trial& trial : outcome.trials) {
    const Figures figures = trial.figures.value_or(Figures());
    const auto measured = [&](std::string_view pattern, double number) {
      return trial.figures ? format(pattern, number) : "";
    };
    table.add({trial.precision, trial.provider.substr(0, trial.provider.find("ExecutionProvider")),
               std::string(stage::name_of(trial.level)), std::to_string(trial.threads), std::to_string(trial.callers),
               trial.batch > 0 ? std::to_string(trial.batch) : "", measured("{:.3f}", 1e3 * figures.latency_seconds),
               measured("{:.1f}", figures.items_per_second),
               measured("{:.1f}", static_cast<double>(figures.memory_bytes) / (1 << 20)), format("{:.2g}", trial.error),
               measured("{:.2f}", trial.gain.value_or(0)), trial.verdict});
  }
  return table.text();
}

std::string as_text(const Outcome& outcome) {
  std::vector<std::string> inputs;
  for (const auto& [name, value] : outcome.timed_inputs) inputs.push_back(format("'{}' {}", name, value));
  std::vector<std::string> lines = {format("Timed {}; the search {} after {:.1f} s.", join(inputs, ", "),
                                           outcome.ran_out_of_time ? "ran out of time" : "had tried everything",
                                           outcome.seconds)};
  if (outcome.error_samples > 0) lines.push_back(format("Errors are on {} held-out samples.", outcome.error_samples));
  for (const auto& [change, reason] : outcome.skipped) lines.push_back(format("Left out {}: {}.", change, reason));
  if (const std::optional<Gain>& gain = outcome.gain) {
    lines.push_back(format("The winner is {:.2f} times better in {} than the default ({:.2f} to {:.2f}).",
                           gain->estimate, name_of(outcome.goal), gain->low, gain->high));
  } else {
    lines.push_back(format("The default stays: no gain in {} was beyond the noise.", name_of(outcome.goal)));
  }
  lines.push_back(format("Wrote {}, for the model {}.", outcome.file, outcome.model));
  std::string text = trade_offs(outcome);
  for (const std::string& line : lines) text += without_controls(line) + "\n";
  return text;
}

class TuneTool final : public Tool {
 public:
  Description describe() const override { return {"tune", "Search for the best settings, and write them as TOML"}; }

  void declare(Flags& flags) override {
    flags.choice("--goal", {"latency", "throughput", "memory"}, goal_, "What to improve; latency by default");
    flags.number("--seconds", 0.001, 86400, request_.seconds, "The time budget; 60 by default");
    flags.number("--max-error", 0, 1e9, max_error_, "Allow lower precision, within this relative output error");
    flags.text("--data", "PATH", data_, "Real samples: a .npy or .npz file of many, or a folder with a file for each");
    flags.text("-o,--output", "FILE", request_.output, "The file to write; MODEL.tuned.toml by default");
  }

  Answer run(const Arguments& arguments) override {
    request_.goal = goal_named(goal_);
    if (max_error_ >= 0) request_.max_error = max_error_;
    if (request_.max_error && data_.empty()) throw UsageError("--max-error needs real samples, from --data");
    if (!data_.empty()) request_.read_samples = [&](const Model& model) { return read_samples(model, data_); };
    request_.times_subject_inputs =
        !arguments.inputs.empty() || !arguments.input_object.empty() || !arguments.shapes.empty();
    ProgressDisplay display(arguments.session.log_severity);
    const Outcome outcome = tune(read_subject(arguments, display), request_);
    return {to_json(outcome), as_text(outcome)};
  }

 private:
  Request request_;
  std::string goal_ = "latency";
  std::string data_;
  double max_error_ = -1;
};

}  // namespace

void register_tune(Tools& tools) { tools.push_back(std::make_shared<TuneTool>()); }

}  // namespace tenspeed::cli
