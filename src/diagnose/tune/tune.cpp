// The search moves one lever at a time, with the others where the best so far has them, and goes round until nothing
// changes. So it tries levers together, and has an answer whenever the time runs out.

#include "diagnose/tune/tune.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/cpu_count.h"
#include "core/stopwatch.h"
#include "diagnose/tune/contender.h"
#include "diagnose/tune/output_files.h"
#include "diagnose/tune/workload.h"
#include "quantize/model_file.h"
#include "stage/settings_file.h"

namespace tenspeed::diagnose::tuning {
namespace {

constexpr std::string_view kGoals[] = {"latency", "throughput", "memory"};

// Shares of the time budget: by when the forms must be tried, the search be over, and the winner be confirmed.
constexpr double kFormsEnd = 0.6;
constexpr double kSearchEnd = 0.85;
constexpr double kConfirmationEnd = 0.95;

/// What sums in another order may cause.
constexpr double kRoundingError = 1e-4;

struct Choice {
  size_t form = 0;
  OptimizationLevel level = OptimizationLevel::All;
  int threads = 0;
  int callers = 1;
  int64_t items = 1;

  auto operator<=>(const Choice&) const = default;  // NOLINT(modernize-use-nullptr): it sees the comparison with 0
};

struct Holder {
  Choice choice;
  size_t trial = 0;
  std::shared_ptr<Contender> contender;
};

// No std::exception, so that nothing on the way turns them into an Error, which only ends one trial.
struct OutOfTime {};
struct Interruption {
  std::exception_ptr cause;
};

Inputs inputs_of(const Model& model, const quantize::Sample& sample) {
  Inputs inputs;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (const Value value = sample.inputs[i].value(); !value.is_none()) inputs[model.inputs[i].name] = value.clone();
  }
  return inputs;
}

const char* verdict_on(const Gain& gain) {
  constexpr double kPlainLoss = 1 / 1.5;
  if (gain.is_beyond_noise()) return "better";
  return gain.high < 1 || gain.estimate < kPlainLoss ? "worse" : "within the noise";
}

class Search {
 public:
  Search(const Subject& subject, const Request& request)
      : subject_(subject), request_(request), files_(subject, request.output), file_(subject.source()) {}

  Outcome run() {
    set_up();
    try_forms(kFormsEnd);
    descend();
    // Finding the nodes to keep in float can take all the time there is, so it comes last.
    for (const auto& [cost, form] : std::exchange(too_lossy_, {})) forms_.push_back(mixed_form(forms_[form]));
    descend();
    confirm();
    for (Trial& trial : outcome_.trials) {
      if (trial.figures) trial.gain = gain_of(*trial.figures);
    }
    const std::optional<Gain>& gain = outcome_.gain;
    const std::string comment =
        gain ? format("{:.2f} times better in {} than the default.", gain->estimate, name_of(request_.goal))
             : format("nothing was better in {} than the default.", name_of(request_.goal));
    outcome_.model = files_.write(forms_[best_.choice.form], settings_for(best_.choice), comment);
    outcome_.file = files_.path();
    outcome_.goal = request_.goal;
    outcome_.winner = best_.trial;
    outcome_.seconds = watch_.seconds();
    return std::move(outcome_);
  }

 private:
  void set_up() {
    show("Measuring the default");
    if (request_.read_samples) samples_ = request_.read_samples(file_.model);
    require(!request_.max_error || samples_.size() >= 2, "an error budget needs 2 real samples at least, got {}",
            samples_.size());
    const bool times_sample = !samples_.empty() && !request_.times_subject_inputs;
    outcome_.timed_inputs = times_sample ? inputs_of(file_.model, samples_[0]) : subject_.inputs;
    forms_ = list_forms(subject_, request_, file_.model);
    if (!request_.max_error) skip("lower precision", "it needs an error budget and real samples");

    const Choice usual{0, subject_.options.level, subject_.options.threads};
    best_ = default_ = {usual, 0, load_contender(usual, outcome_.timed_inputs)};
    tried_.insert(usual);
    take_turn(*default_.contender, "Measuring the default");
    Trial& trial = add_trial(default_);
    trial.figures = default_.contender->figures();
    trial.verdict = "the default";
    workload_.emplace(default_.contender->session(), outcome_.timed_inputs, choose_samples());
  }

  /// Keeps as many as the time allows, and returns those that calibration will hold out.
  std::vector<Inputs> choose_samples() {
    constexpr double kShareOfOnePass = 1.0 / 30;
    const double affordable = kShareOfOnePass * request_.seconds / default_.contender->figures().latency_seconds;
    const size_t count = std::min(samples_.size(), static_cast<size_t>(std::clamp(affordable, 8.0, 128.0)));
    std::vector<quantize::Sample> spread;
    std::vector<Inputs> held_out;
    for (size_t i = 0; i < count; ++i) {
      spread.push_back(samples_[i * samples_.size() / count]);
      if (quantize::is_held_out(i) || count == 1) held_out.push_back(inputs_of(file_.model, spread.back()));
    }
    samples_ = std::move(spread);
    outcome_.error_samples = held_out.size();
    return held_out;
  }

  void descend() {
    for (std::optional<Choice> before; before != best_.choice;) {
      before = best_.choice;
      try_threads();
      try_batches();
      try_levels();
      try_forms(kSearchEnd);
    }
  }

  void try_forms(double end) {
    for (size_t form = 0; form < forms_.size(); ++form) {
      if (ruled_out_.contains(form) || (forms_[best_.choice.form].is_on_gpu() && !forms_[form].is_on_gpu())) continue;
      Choice choice = best_.choice;
      choice.form = form;
      challenge(choice, format("{} on {}", forms_[form].precision, forms_[form].provider()), end);
    }
  }

  void try_threads() {
    const int cores = outcome_.trials[0].threads;
    std::set<int, std::greater<>> counts = {cores};
    for (int count = 1; count < cores; count *= 2) counts.insert(count);
    if (subject_.options.threads == 0) counts.insert(usable_cpus().hardware_threads);
    const bool is_on_gpu = forms_[best_.choice.form].is_on_gpu();
    if (is_on_gpu) counts = {1, 2, 4};
    for (const int count : counts) {
      Choice choice = best_.choice;
      if (request_.goal == Goal::Throughput) choice.callers = count;
      if (!is_on_gpu) {
        const int threads = request_.goal == Goal::Throughput ? std::max(cores / count, 1) : count;
        choice.threads = threads == cores ? subject_.options.threads : threads;
      }
      challenge(choice, format(request_.goal == Goal::Throughput ? "callers = {}" : "threads = {}", count));
    }
  }

  void try_batches() {
    if (request_.goal != Goal::Throughput) return;
    if (!workload_->batch_size()) return skip("larger batches", "the inputs and outputs have no free batch axis");
    for (const int64_t items : {1, 4, 16, 64}) {
      // Past one that gains nothing, a larger batch only costs more time.
      if (items > 4 * best_.choice.items) break;
      Choice choice = best_.choice;
      choice.items = items;
      challenge(choice, format("batch = {}", items * *workload_->batch_size()));
    }
  }

  void try_levels() {
    using enum OptimizationLevel;
    for (const OptimizationLevel level : {All, Extended, Basic, DisableAll}) {
      Choice choice = best_.choice;
      choice.level = level;
      challenge(choice, format("level = {}", stage::name_of(level)));
    }
  }

  /// Makes it the best if it is right, and better beyond the noise.
  void challenge(const Choice& choice, const std::string& change, double end = kSearchEnd) try {
    if (tried_.contains(choice)) return;
    if (search_seconds_left(end) < least_seconds_for(choice)) throw OutOfTime();
    tried_.insert(choice);
    const std::string task = "Trying " + change;
    show(task);
    // Until it has loaded and kept the error budget once.
    const bool is_new_form = choice.form != best_.choice.form && ruled_out_.insert(choice.form).second;
    convert_if_needed(forms_[choice.form], task, end);
    const Holder challenger{choice, outcome_.trials.size(), load_contender(choice, workload_->batch_of(choice.items))};
    require_in_effect(forms_[choice.form], challenger.contender->session());
    const double error = error_of(challenger);
    const double budget = request_.max_error.value_or(0);
    const bool is_right = error <= (forms_[choice.form].is_lossy ? budget : std::max(budget, kRoundingError));
    const auto has_time = [&](int /*rounds*/) { return search_seconds_left(end) > 0; };
    // What a precision would gain shows whether it is worth a larger budget, or a mixed form.
    const bool is_timed = is_right || (is_new_form && forms_[choice.form].is_lossy);
    const Gain gain = is_timed ? race(best_, challenger, task, {.has_time = has_time}) : Gain();

    Trial& trial = add_trial(challenger);
    trial.error = error;
    if (is_timed) trial.figures = challenger.contender->figures();
    trial.verdict = is_right ? verdict_on(gain) : request_.max_error ? "over the error budget" : "changes the outputs";
    measured_changes_.insert(change);
    std::erase_if(outcome_.skipped, [&](const auto& skipped) { return skipped.first == change; });

    if (is_right && is_new_form) ruled_out_.erase(choice.form);
    if (!gain.is_beyond_noise()) return;
    if (is_right) best_ = challenger;
    if (!is_right && forms_[choice.form].can_be_mixed())
      too_lossy_.emplace(cost_in(request_.goal, *trial.figures), choice.form);
  } catch (const OutOfTime&) {
    outcome_.ran_out_of_time = true;
    if (!measured_changes_.contains(change)) skip(change, "it does not fit in the time budget");
  } catch (const Error& error) {
    skip(change, error.what());
  }

  void convert_if_needed(Form& form, const std::string& task, double end) {
    if (!form.method || form.converted) return;
    convert(form, subject_, samples_, *request_.max_error, files_.scratch_path(), [&](auto...) {
      show(task);
      if (search_seconds_left(end) < 0) throw OutOfTime();
    });
  }

  double error_of(const Holder& challenger) const {
    const Choice& choice = challenger.choice;
    // The number of threads never changes a bit.
    const bool is_known =
        choice.form == best_.choice.form && choice.level == best_.choice.level && choice.items == best_.choice.items;
    return is_known ? outcome_.trials[best_.trial].error
                    : workload_->error_of(challenger.contender->session(), choice.items);
  }

  /// The search's own figures flatter the winner, which was picked by them.
  void confirm() {
    if (best_.trial == default_.trial) return;
    for (const Holder* holder : {&default_, &best_}) holder->contender->forget_turns();
    const auto has_time = [&](int rounds) {
      return rounds < kLeastRounds || watch_.seconds() < kConfirmationEnd * request_.seconds;
    };
    const Gain gain = race(default_, best_, "Confirming the winner",
                           {.most_rounds = 20, .stops_when_clear = false, .has_time = has_time});
    Trial& trial = outcome_.trials[best_.trial];
    outcome_.trials[default_.trial].figures = default_.contender->figures();
    trial.figures = best_.contender->figures();
    const Gain promise = gain.as_promise(gain_of(*trial.figures));
    const bool is_confirmed = promise.low > 1;
    trial.verdict = is_confirmed ? "the winner" : "not confirmed";
    if (is_confirmed) outcome_.gain = promise;
    if (!is_confirmed) best_ = default_;
  }

  double gain_of(const Figures& figures) const {
    return cost_in(request_.goal, *outcome_.trials[default_.trial].figures) / cost_in(request_.goal, figures);
  }

  Gain race(const Holder& holder, const Holder& challenger, const std::string& task, const DuelRules& rules) {
    return duel([&] { return take_turn(*holder.contender, task); },
                [&] { return take_turn(*challenger.contender, task); }, rules);
  }

  double take_turn(Contender& contender, const std::string& task) {
    show(task);
    return contender.take_turn(request_.goal, turn_seconds());
  }

  double turn_seconds() const { return std::min(request_.seconds / 400, 0.5); }

  /// Until that share of the budget, and with enough left over to confirm a winner.
  double search_seconds_left(double share) const {
    const Contender& usual = *default_.contender;
    const double turn = request_.goal == Goal::Memory ? usual.load_seconds() + usual.figures().latency_seconds : 0;
    const double slowest_run = std::max(usual.figures().latency_seconds, best_.contender->figures().latency_seconds);
    const double confirmation = 2 * kLeastRounds * std::max(turn, slowest_run);
    return std::min(share * request_.seconds, request_.seconds - confirmation) - watch_.seconds();
  }

  /// To load it and race it for three rounds, judging by the best so far.
  double least_seconds_for(const Choice& choice) const {
    const double more_work = static_cast<double>(choice.items * choice.callers) /
                             static_cast<double>(best_.choice.items * best_.choice.callers);
    const double run = best_.contender->figures().latency_seconds * std::max(more_work, 1.0);
    const double load = best_.contender->load_seconds() + run;
    return load + 2 * kLeastRounds * (request_.goal == Goal::Memory ? load : std::max(run, turn_seconds()));
  }

  Settings settings_for(const Choice& choice) const {
    Settings settings = forms_[choice.form].settings;
    settings.level = choice.level;
    settings.threads = choice.threads;
    settings.callers = choice.callers;
    settings.batch = choice.items == 1 ? 0 : choice.items * *workload_->batch_size();
    return settings;
  }

  std::shared_ptr<Contender> load_contender(const Choice& choice, Inputs inputs) const {
    const auto open = [this, choice] { return load(subject_, forms_[choice.form], settings_for(choice)); };
    return std::make_shared<Contender>(open, std::move(inputs), choice.items, choice.callers);
  }

  Trial& add_trial(const Holder& holder) {
    const Session& session = holder.contender->session();
    const Choice& choice = holder.choice;
    return outcome_.trials.emplace_back(Trial{forms_[choice.form].precision, session.providers().front(), choice.level,
                                              session.report().threads, choice.callers, settings_for(choice).batch});
  }

  void skip(const std::string& change, const std::string& reason) {
    const auto is_it = [&](const auto& skipped) { return skipped.first == change; };
    if (std::ranges::none_of(outcome_.skipped, is_it)) outcome_.skipped.emplace_back(change, reason);
  }

  void show(std::string_view task) const try {
    const double total = std::ceil(1e3 * request_.seconds);
    subject_.progress(task, static_cast<int64_t>(std::min(1e3 * watch_.seconds(), total)), static_cast<int64_t>(total));
  } catch (...) {
    throw Interruption{std::current_exception()};
  }

  const Stopwatch watch_;
  const Subject& subject_;
  const Request& request_;
  const OutputFiles files_;
  const quantize::ModelFile file_;
  std::vector<quantize::Sample> samples_;
  std::vector<Form> forms_;
  std::optional<Workload> workload_;
  Holder default_;
  Holder best_;
  std::set<Choice> tried_;
  std::set<std::string> measured_changes_;
  std::set<size_t> ruled_out_;               // forms
  std::multimap<double, size_t> too_lossy_;  // forms, by their cost
  Outcome outcome_;
};

}  // namespace

Goal goal_named(std::string_view name) {
  const auto* found = std::ranges::find(kGoals, name);
  require(found != std::end(kGoals), "the goal must be latency, throughput or memory, got '{}'", name);
  return static_cast<Goal>(found - kGoals);
}

std::string_view name_of(Goal goal) { return kGoals[static_cast<size_t>(goal)]; }

Outcome tune(const Subject& subject, const Request& request) try {
  constexpr double kDay = 86400;
  require(request.seconds > 0 && request.seconds <= kDay,
          "the time budget must be over 0 and at most {} seconds, got {}", kDay, request.seconds);
  require(request.max_error.value_or(0) >= 0, "the error budget must be a number from 0 up, got {}",
          request.max_error.value_or(0));
  return Search(subject, request).run();
} catch (const Interruption& interruption) {
  std::rethrow_exception(interruption.cause);
}

}  // namespace tenspeed::diagnose::tuning
