#include "diagnose/check.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "diagnose/check/blame.h"
#include "diagnose/check/expected.h"
#include "diagnose/check/layers.h"
#include "diagnose/check/range_faults.h"
#include "diagnose/check/repro.h"
#include "diagnose/check/shrink.h"

namespace tenspeed::diagnose {
namespace {

using Finding = CheckResult::Finding;

Example example_of(const Subject& subject) {
  Example example{subject.read()};
  for (size_t i = 0; i < example.model.inputs.size(); ++i) {
    const auto given = subject.inputs.find(example.model.inputs[i].name);
    const ConstantPtr& fallback = example.model.defaults[i];
    example.inputs.push_back(given != subject.inputs.end() ? given->second
                             : fallback                    ? Value(fallback->tensor())
                                                           : Value());
  }
  return example;
}

class Checker {
 public:
  Checker(const Subject& subject, const CheckOptions& options) : subject_(subject), options_(options) {}

  CheckResult run() {
    const std::vector<Setting> settings = settings_for(subject_.options);
    Example example = example_of(subject_);
    has_new_seeds_ = fix_seeds(*example.model.graph);
    require_sound_options(example.model);
    std::optional<Example> other;
    if (options_.against != nullptr) other = read_other(example);
    for (const auto& [name, value] : subject_.inputs) {
      result_.inputs.push_back({name, to_string(value), std::ranges::count(subject_.made_up, name) > 0});
    }

    RangeFaults ranges = run_reference(example);
    whole_.emplace(std::move(example), std::move(ranges.outputs));
    locator_.emplace(*whole_, [this] { subject_.progress(task_, done_, total_); });
    total_ = std::ssize(settings);
    for (const Setting& setting : settings) {
      task_ = format("Checking level {} in {} on {}", setting.run.level, setting.run.precision, setting.run.provider);
      subject_.progress(task_, done_, total_);
      result_.runs.push_back(setting.run.verdict.empty() ? check_setting(setting) : setting.run);
      ++done_;
    }
    subject_.progress(task_, done_, total_);
    add_range_findings(ranges, "");
    if (!options_.expected.empty()) {
      subject_.progress("Comparing with the expected values", 0, 1);
      compare_with_expected(whole_->example(), options_, result_);
    }
    if (other) check_against(*other);
    if (make_repro_ && !options_.repro_path.empty()) {
      task_ = "Shrinking the fault";
      done_ = 0;
      write_repro(make_repro_(), repro_message_, result_.repro = options_.repro_path);
    }
    return std::move(result_);
  }

 private:
  void require_sound_options(const Model& model) const {
    if (options_.tolerance)
      require(*options_.tolerance >= 0, "the tolerance must be from 0 up, got {}", *options_.tolerance);
    for (const auto& [name, value] : options_.expected) find_tensor(model, name);
    const bool all_are_made_up = !subject_.made_up.empty() && subject_.made_up.size() == subject_.inputs.size();
    require(options_.expected.empty() || !all_are_made_up, "expected outputs need the inputs that gave them; {}",
            list_inputs(subject_.required_inputs()));
    if (options_.repro_path.empty()) return;
    subject_.prepare_to_write(options_.repro_path);
    if (options_.against != nullptr) options_.against->prepare_to_write(options_.repro_path);
  }

  Example read_other(const Example& example) const {
    Model model = options_.against->read();
    fix_seeds(*model.graph);
    try {
      return with_same_inputs(std::move(model), example);
    } catch (const Error&) {
      rethrow_at(options_.against->origin());
    }
  }

  RangeFaults run_reference(const Example& example) const try {
    return find_range_faults(example, subject_.progress);
  } catch (const Error& error) {
    std::vector<std::string> made_up;
    for (const std::string& name : subject_.made_up)
      made_up.push_back(format("'{}' ({})", name, subject_.inputs.at(name)));
    fail(error.code(), "{}: {}{}", example.model.origin, error.what(),
         made_up.empty() ? "" : format("; give values or shapes in place of the made-up {}", join(made_up, ", ")));
  }

  /// Through a real session, as the user would, unless that would draw other random numbers.
  Attempt attempt_whole(const SessionOptions& options) const {
    if (has_new_seeds_) return attempt(whole_->example(), options);
    Attempt result;
    try {
      const Session session = subject_.load(options);
      result.report = session.report();
      for (int run = 0; run < Attempt::kRuns; ++run) result.runs.push_back(session.run(subject_.feeds()));
    } catch (const Error& error) {
      result.failure = error.what();
    }
    return result;
  }

  CheckResult::Run check_setting(const Setting& setting) {
    const Outcome outcome = whole_->measure(attempt_whole(setting.options));
    CheckResult::Run run = setting.run;
    run.error = outcome.error();
    run.tolerance = outcome.rounding.tolerance;
    run.verdict = whole_->agrees(outcome) ? "agrees" : "drifts";
    if (whole_->agrees(outcome) && !may_hide_faults(whole_->expected())) return run;

    // The same error to the last bit comes from the same arithmetic, which has been searched.
    for (const CheckResult::Run& earlier : result_.runs) {
      const bool is_same = earlier.error == run.error && std::isnormal(run.error) && earlier.tolerance == run.tolerance;
      if (!is_same || whole_->agrees(outcome)) continue;
      run.verdict = earlier.verdict;
      run.note = earlier.note;
      return run;
    }

    std::optional<Fault> fault = locator_->find(setting.options);
    if (fault || whole_->wrong_output(outcome)) {
      run.verdict = outcome.failure.empty() ? "wrong" : "fails";
      run.note = fault ? add_fault(std::move(*fault), setting) : add_session_fault(outcome, setting);
    } else if (!whole_->agrees(outcome) && !locator_->magnifier().empty()) {
      run.note = "no node is wrong; rounding grows from " + locator_->magnifier();
    }
    return run;
  }

  /// Returns a note for the run.
  std::string add_fault(Fault fault, const Setting& setting) {
    Finding finding = blame(fault, setting);
    std::string note = format("from node '{}' ({})", finding.node, finding.op);
    const auto is_same = [&](const Finding& known) { return known.node == finding.node && known.kind == finding.kind; };
    if (std::ranges::any_of(result_.findings, is_same)) return note;
    add(std::move(finding), [this, kept = std::make_shared<Fault>(std::move(fault)), options = setting.options] {
      return with_smallest_sizes(copy_example(kept->trial.example()), [&](const Example& smaller) {
        subject_.progress(task_, 0, 1);
        Trial trial(copy_example(smaller));
        const Outcome outcome = trial.run(options);
        return outcome.failure.empty() == kept->outcome.failure.empty() && trial.wrong_output(outcome);
      });
    });
    return note;
  }

  std::string add_session_fault(const Outcome& outcome, const Setting& setting) {
    const CheckResult::Run& run = setting.run;
    const bool is_cached = outcome.report.cache.status == "hit";
    const std::string symptom =
        outcome.failure.empty() ? format("is off by {:.3g}", outcome.error()) : "fails with \"" + outcome.failure + '"';
    add({.kind = "session",
         .message = format("At level {} in {} on {}, a session {}, although the graph compiled anew is right.{}",
                           run.level, run.precision, run.provider, symptom,
                           is_cached ? " It came from the cache entry " + outcome.report.cache.path + "." : ""),
         .level = run.level,
         .precision = run.precision,
         .provider = run.provider,
         .error = outcome.error(),
         .option = is_cached ? "--cache-dir ''" : ""});
    return "in the session, and in no node";
  }

  void add_range_findings(const RangeFaults& ranges, const std::string& place) {
    const auto add_one = [&](const char* kind, bool fails, std::shared_ptr<RangeFault> RangeFaults::*which) {
      const std::shared_ptr<RangeFault>& fault = ranges.*which;
      if (!fault) return;
      const Node& node = *fault->alone.model.graph->nodes()[0];
      const std::string reach = !fault->output.empty()       ? format(", which reaches output '{}'", fault->output)
                                : which == &RangeFaults::nan ? ", which reaches no output"
                                                             : "";
      const char* doubt = fails && !subject_.made_up.empty() ? " Made-up inputs may be the cause." : "";
      const auto shows = [which](const Example& smaller) { return find_range_faults(smaller).*which != nullptr; };
      add({.kind = kind,
           .fails = fails,
           .message = format("On the plain kernels{}, {}{} {}{}.{}", place, node,
                             fault->within.empty() ? "" : format(" in '{}'", fault->within), fault->what, reach, doubt),
           .node = node.name,
           .op = to_string(node.operation),
           .nodes = {node.name},
           .within = fault->within},
          [fault, shows] { return with_smallest_sizes(copy_example(fault->alone), shows); });
    };
    add_one("overflow", true, &RangeFaults::overflow);
    add_one("nan", ranges.nan && !ranges.nan->output.empty(), &RangeFaults::nan);
    if (!ranges.overflow) add_one("infinity", false, &RangeFaults::infinity);
    if (place.empty()) add_one("beyond_float16", false, &RangeFaults::beyond_float16);
  }

  void check_against(const Example& other) {
    RangeFaults ranges = run_reference(other);
    add_range_findings(ranges, " of " + other.model.origin);
    subject_.progress("Comparing the layers", 0, 1);
    const bool other_is_original = usual_error(*other.model.graph) < usual_error(whole_->graph());
    const Example& original = other_is_original ? other : whole_->example();
    const Example& converted = other_is_original ? whole_->example() : other;
    const Values& expected = other_is_original ? ranges.outputs : whole_->expected();
    const Values& actual = other_is_original ? whole_->expected() : ranges.outputs;
    const CheckResult::Comparison& comparison = result_.against.emplace(CheckResult::Comparison{
        original.model.origin, converted.model.origin, output_error(converted.model, actual, original.model, expected),
        options_.tolerance.value_or(usual_error(*converted.model.graph)),
        other_is_original ? compare_layers(converted, Record(other)) : compare_layers(converted, locator_->record())});
    subject_.progress("Comparing the layers", 1, 1);
    if (comparison.error <= comparison.tolerance) return;

    Finding finding{.kind = "against", .error = comparison.error};
    finding.message = format("The outputs of {} are off from those of {} by {:.3g}, which is more than {:.3g}.",
                             comparison.converted, comparison.original, comparison.error, comparison.tolerance);
    const auto worst = std::ranges::max_element(comparison.layers, {}, &CheckResult::Layer::own_error);
    if (worst != comparison.layers.end()) {
      finding.node = worst->node;
      finding.op = worst->op;
      finding.message += format(" The layer that loses most by itself is node '{}' ({}), with {:.3g}.", worst->node,
                                worst->op, worst->own_error);
    }
    add(std::move(finding));
  }

  /// The first finding that fails and has a model to show for it is the one to reproduce.
  void add(Finding finding, std::function<Example()> make_repro = {}) {
    if (finding.fails && make_repro && !make_repro_) {
      make_repro_ = std::move(make_repro);
      repro_message_ = finding.message;
    }
    result_.findings.push_back(std::move(finding));
  }

  const Subject& subject_;
  const CheckOptions& options_;
  bool has_new_seeds_ = false;
  std::optional<Trial> whole_;
  std::optional<Locator> locator_;
  std::string task_;
  int64_t done_ = 0;
  int64_t total_ = 0;
  std::function<Example()> make_repro_;
  std::string repro_message_;
  CheckResult result_;
};

}  // namespace

Port port_to_expect(const Subject& subject, const std::string& name) {
  const auto output = std::ranges::find(subject.outputs(), name, &Port::name);
  const bool is_declared = output != subject.outputs().end() && output->type.kind != DeclaredType::Kind::Unknown;
  return is_declared ? *output : Port{name, {DeclaredType::Kind::Tensor, DType::Float32}};
}

CheckResult check(const Subject& subject, const CheckOptions& options) { return Checker(subject, options).run(); }

}  // namespace tenspeed::diagnose
