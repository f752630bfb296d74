#include "quantize/error_budget.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "passes/queries.h"
#include "quantize/blocks.h"
#include "quantize/dynamic.h"
#include "quantize/float16.h"
#include "quantize/output_error.h"
#include "quantize/pre_process.h"
#include "quantize/rewrite_nodes.h"
#include "quantize/run_samples.h"
#include "quantize/static.h"

namespace tenspeed::quantize {
namespace {

/// What becomes of the nodes that the method could quantise. Those in neither set get its lowest precision.
struct Choice {
  Names in_float;
  Names in_int8 = {};  ///< only for Int4
};

struct Candidate {
  Model model;
  Names quantized;
};

int64_t count_nodes(const Model& model, std::initializer_list<std::string_view> types) {
  return std::ranges::count_if(model.graph->nodes(), [&](const Node* node) { return passes::is_one_of(*node, types); });
}

/// Makes quantised copies of one model.
class Quantizer {
 public:
  Quantizer(Model& source, std::span<const Sample> calibration, const Recipe& recipe, const Job& job)
      : source_(source), recipe_(recipe) {
    if (recipe.method == Method::Static) {
      prepare_for_static(source, static_options({}));
      pre_process(source, job);
      ranges_ = calibrate(source, calibration, {recipe.calibration}, job);
    } else if (recipe.method == Method::Dynamic && count_nodes(source, {"Conv"}) > 0) {
      pre_process(source, job);
    } else if (recipe.method == Method::Float16 && !calibration.empty()) {
      ranges_ = calibrate(source, calibration, {}, job);
    }
  }

  /// How many times a node's precision can be raised.
  size_t rungs() const { return recipe_.method == Method::Int4 ? 2 : 1; }

  Candidate make(Choice choice, const Job& job) const {
    choice.in_float.insert(recipe_.excluded.begin(), recipe_.excluded.end());
    Model model = copy_model(source_);
    Names quantized = apply(model, choice, job);
    return {std::move(model), std::move(quantized)};
  }

 private:
  /// Norms, softmaxes and tables are left out: they have no integer kernels to gain from.
  static StaticOptions static_options(const Names& excluded) {
    const Names types = {
        "Add",         "AveragePool", "Clip",      "Concat", "Conv",    "Flatten", "Gemm",      "GlobalAveragePool",
        "HardSigmoid", "HardSwish",   "LeakyRelu", "MatMul", "MaxPool", "Mul",     "Pad",       "Relu",
        "Reshape",     "Resize",      "Sigmoid",   "Slice",  "Split",   "Squeeze", "Transpose", "Unsqueeze"};
    return {.nodes = {.op_types = types, .excluded = excluded}, .activations = {DType::UInt8}, .per_channel = true};
  }

  Names in_blocks(Model& model, BlockOptions options, int64_t bits, const Job& job) const {
    constexpr int64_t kInt8Activations = 4;
    options.format = {bits, recipe_.block_size};
    options.accuracy_level = kInt8Activations;
    return quantize_blocks(model, options, job);
  }

  Names apply(Model& model, const Choice& choice, const Job& job) const {
    switch (recipe_.method) {
      case Method::Dynamic:
        return quantize_dynamic(
            model, {.nodes = {.excluded = choice.in_float}, .per_channel = true, .in_subgraphs = true}, job);
      case Method::Static:
        return quantize_static(model, ranges_, static_options(choice.in_float), job);
      case Method::Float16: {
        const Names kept_ports = recipe_.keep_io_types ? port_names(model) : Names();
        return convert_to_float16(model, ranges_, {.kept_ports = kept_ports, .blocked_nodes = choice.in_float}, job);
      }
      case Method::Int4:
        break;
    }
    // A lookup reads one row, so fewer bits would make it no faster.
    const NodeFilter in_8_bits{.op_types = {"Gather"}, .excluded = choice.in_float};
    Names quantized = in_blocks(model, {.nodes = in_8_bits, .included = choice.in_int8}, 8, job);
    quantized.merge(in_blocks(model, {.nodes = {.excluded = choice.in_float}}, 4, job));
    return quantized;
  }

  const Model& source_;
  const Recipe& recipe_;
  Ranges ranges_;
};

/// For the parts of a task that has its own count. The listener still hears from it, and may end the work.
Job as_step(const Job& job, std::string_view task, int64_t done, int64_t total) {
  return {job.session, [=, &job](auto...) { job.progress(task, done, total); }};
}

std::vector<Harm> rank_nodes(const Quantizer& quantizer, const Names& nodes, const ReferenceOutputs& reference,
                             const Job& job) {
  constexpr std::string_view kTask = "Ranking nodes";
  std::vector<Harm> ranking;
  for (const std::string& node : nodes) {
    const Job step = as_step(job, kTask, std::ssize(ranking), std::ssize(nodes));
    Choice alone{nodes};
    alone.in_float.erase(node);
    ranking.push_back({node, reference.error_of(quantizer.make(std::move(alone), step).model, step)});
  }
  job.progress(kTask, std::ssize(nodes), std::ssize(nodes));
  std::ranges::stable_sort(ranking, std::greater(), &Harm::error);
  return ranking;
}

/// Raises the precision of one node after another, the worst first, and starts again at the worst for the next rung.
Choice after_promotions(const std::vector<Harm>& ranking, size_t promotions, size_t rungs) {
  Choice choice;
  for (size_t i = 0; i < promotions; ++i) {
    const bool is_last_rung = i / ranking.size() + 1 == rungs;
    (is_last_rung ? choice.in_float : choice.in_int8).insert(ranking[i % ranking.size()].node);
  }
  return choice;
}

/// Bisects for the fewest promotions, given that none is too few. Whatever it returns was measured.
Candidate fit_budget(const Quantizer& quantizer, const ReferenceOutputs& held_out, double budget, Outcome& outcome,
                     const Job& job) {
  constexpr std::string_view kTask = "Fitting the budget";
  size_t too_few = 0;
  size_t enough = outcome.ranking.size() * quantizer.rungs();
  const auto trials = static_cast<int64_t>(std::bit_width(enough));
  std::optional<Candidate> best;
  double least_miss = outcome.measured->error;
  for (int64_t trial = 0; too_few + 1 < enough; ++trial) {
    const Job step = as_step(job, kTask, trial, trials);
    const size_t promotions = (too_few + enough) / 2;
    Candidate candidate = quantizer.make(after_promotions(outcome.ranking, promotions, quantizer.rungs()), step);
    const double error = held_out.error_of(candidate.model, step);
    if (error <= budget) {
      enough = promotions;
      outcome.measured->error = error;
      best = std::move(candidate);
    } else {
      too_few = promotions;
      least_miss = std::min(least_miss, error);
    }
  }
  job.progress(kTask, trials, trials);
  require(best.has_value(), "no node can be quantised within an error of {}; the least that was reached is {:.3g}",
          budget, least_miss);
  const Choice choice = after_promotions(outcome.ranking, enough, quantizer.rungs());
  for (Harm& harm : outcome.ranking) {
    if (choice.in_int8.contains(harm.node)) harm.kept_as = "int8";
    if (choice.in_float.contains(harm.node)) harm.kept_as = "float";
  }
  return std::move(*best);
}

/// The two take turns, so that a change in the machine's speed meets both.
void race(const Model& before, const Model& after, const Sample& sample, Measurements& measured, const Job& job) {
  constexpr int64_t kRounds = 3;
  constexpr double kTurnSeconds = 0.15;
  double least[2] = {std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
  for (int64_t turn = 0; turn < 2 * kRounds; ++turn) {
    job.progress("Timing", turn, 2 * kRounds);
    least[turn % 2] = std::min(least[turn % 2], time_run(turn % 2 == 0 ? before : after, sample, kTurnSeconds, job));
  }
  job.progress("Timing", 2 * kRounds, 2 * kRounds);
  measured.seconds_before = least[0];
  measured.seconds_after = least[1];
}

}  // namespace

Method usual_method(const Model& model, bool has_samples) {
  const bool is_convolutional = count_nodes(model, {"Conv"}) > count_nodes(model, {"Gemm", "MatMul"});
  return has_samples && is_convolutional ? Method::Static : Method::Dynamic;
}

Outcome quantize_within_budget(Model& model, std::span<const Sample> samples, const Recipe& recipe, const Job& job) {
  constexpr size_t kMostRankingSamples = 8;
  const bool needs_samples = recipe.max_error || recipe.method == Method::Static || !samples.empty();
  require(!needs_samples || samples.size() >= 2, "expected at least 2 samples, so that one can be held out, got {}",
          samples.size());
  require_nodes(model, recipe.excluded, "--exclude");
  std::vector<Sample> calibration;
  std::vector<Sample> held_out;
  for (size_t i = 0; i < samples.size(); ++i) (is_held_out(i) ? held_out : calibration).push_back(samples[i]);

  // Float16 fits nothing to its samples, and must not overflow on any of them.
  const Quantizer quantizer(model, recipe.method == Method::Float16 ? samples : calibration, recipe, job);
  Candidate result = quantizer.make({}, job);
  require_changes(model, result.quantized);
  Outcome outcome;
  if (!samples.empty()) {
    const ReferenceOutputs reference(model, held_out, job);
    outcome.measured = {held_out.size(), reference.error_of(result.model, job)};
    if (recipe.max_error && outcome.measured->error > *recipe.max_error) {
      const auto few = std::span(calibration).first(std::min(calibration.size(), kMostRankingSamples));
      outcome.ranking = rank_nodes(quantizer, result.quantized, ReferenceOutputs(model, few, job), job);
      result = fit_budget(quantizer, reference, *recipe.max_error, outcome, job);
    }
    require(std::isfinite(outcome.measured->error),
            "{}: the outputs must stay finite on the samples, got NaN or infinity; try {}--exclude or --max-error",
            model.origin, recipe.method == Method::Float16 && !recipe.keep_io_types ? "--keep-io-types, " : "");
    race(model, result.model, held_out[0], *outcome.measured, job);
  }
  outcome.quantized_nodes = result.quantized.size();
  model = std::move(result.model);
  return outcome;
}

}  // namespace tenspeed::quantize
