#include "diagnose/explain/measure_peaks.h"

#include <algorithm>

#include "cpu/cpu_provider.h"
#include "diagnose/explain/step_recorder.h"
#include "diagnose/peak_rate.h"

namespace tenspeed::diagnose {
namespace {

/// One node on square matrices.
struct Probe {
  std::string op;
  DType input;
  DType weights;  ///< Undefined for none
  double TimedStep::*amount;
};

Model model_of(const Probe& probe, const Tensor& x) {
  constexpr int64_t kOpset = 17;
  Model model{.origin = "probe", .inputs = {{"x"}}, .defaults = {nullptr}, .outputs = {{"y"}}};
  std::vector<Edge*> inputs{model.graph->add_input("x", type_of(Value(x)))};
  if (probe.weights != DType::Undefined) {
    inputs.push_back(model.graph->add_constant("w", Tensor::zeros(probe.weights, x.shape())));
  }
  Edge* const y = model.graph->add_edge("y");
  model.graph->add_node("probe", {"", probe.op, kOpset}, inputs, {&y, 1});
  model.graph->add_output(y);
  return model;
}

/// The fastest of a few runs. It has no time if the provider does not run the node.
TimedStep time_probe(const Probe& probe, int64_t side, const std::string& provider, const SessionOptions& options) {
  constexpr int kRuns = 7;
  const Tensor x = Tensor::zeros(probe.input, {side, side});
  const LoadedModel model = load_model(model_of(probe, x), options);
  const ProgramView view = view_of(model, {}, {});
  StepRecorder recorder(model, {{"x", x}});
  recorder.survey();
  for (int run = 0; run < kRuns; ++run) recorder.time_steps();
  for (const TimedStep& step : recorder.steps(view.node_of, fastest)) {
    if (step.role == TimedStep::Role::Kernel && step.provider == provider && step.*probe.amount > 0) return step;
  }
  return {};
}

/// Grows the matrices until starting the kernel counts for little.
double rate_of(const Probe& probe, const std::string& provider, const SessionOptions& options) {
  constexpr double kLongEnough = 1e-3;
  constexpr int64_t kSmallestSide = 512;
  constexpr int64_t kLargestSide = 8192;
  double rate = 0;
  try {
    for (int64_t side = kSmallestSide; side <= kLargestSide; side *= 2) {
      const TimedStep step = time_probe(probe, side, provider, options);
      if (step.seconds <= 0) break;
      rate = step.*probe.amount / step.seconds;
      if (step.seconds >= kLongEnough) break;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the memory is full, so the last size has to do
  }
  return rate;
}

/// The user's providers, precision and threads, but nothing that is about the user's model or files.
SessionOptions options_for_probes(const SessionOptions& options) {
  SessionOptions own{.threads = options.threads, .log_severity = 4, .providers = options.providers};
  for (const char* key : {"tenspeed.isa", "tenspeed.precision"}) {
    if (const auto entry = options.config.find(key); entry != options.config.end()) own.config.insert(*entry);
  }
  for (ProviderChoice& choice : own.providers) {
    std::erase_if(choice.options, [](const auto& entry) {
      return entry.first.find("cache") != std::string::npos || entry.first.find("profile") != std::string::npos;
    });
  }
  return own;
}

Peaks peaks_of(const std::string& provider, const std::vector<TimedStep>& steps, const Report& report,
               const SessionOptions& options) {
  const auto any_step = [&](const auto& has) {
    return std::ranges::any_of(steps, [&](const TimedStep& step) { return step.provider == provider && has(step); });
  };
  const auto product_rate = [&](const char* op, DType input, DType weights) {
    return rate_of({op, input, weights, &TimedStep::flops}, provider, options);
  };
  Peaks peaks{provider};
  if (any_step([](const TimedStep& step) { return step.multiplies_integers(); })) {
    peaks.integer_ops_per_second = product_rate("MatMulInteger", DType::UInt8, DType::Int8);
  }
  if (provider != cpu::kProviderName) {
    const bool is_half = any_step([](const TimedStep& step) { return step.flops > 0 && step.dtype == DType::Float16; });
    const DType dtype = is_half ? DType::Float16 : DType::Float32;
    peaks.flops_per_second = product_rate("MatMul", dtype, dtype);
    peaks.memory_bytes_per_second =
        rate_of({"Relu", DType::Float32, DType::Undefined, &TimedStep::bytes}, provider, options);
    return peaks;
  }
  peaks.flops_per_second = peak_flops_per_second(report);
  if (report.precision != "fp32") {
    peaks.flops_per_second = std::max(peaks.flops_per_second, product_rate("MatMul", DType::Float32, DType::Float32));
  }
  const ReadRates reading = peak_bytes_per_second(report);
  peaks.memory_bytes_per_second = reading.memory;
  peaks.cache_bytes_per_second = reading.cache;
  return peaks;
}

}  // namespace

std::vector<Peaks> measure_peaks(const std::vector<TimedStep>& steps, const Report& report,
                                 const SessionOptions& options) {
  std::vector<Peaks> all;
  for (const Report::Provider& provider : report.providers) {
    const auto is_its_product = [&](const TimedStep& step) { return step.provider == provider.name && step.flops > 0; };
    if (std::ranges::none_of(steps, is_its_product)) continue;
    SessionOptions own = options_for_probes(options);
    std::erase_if(own.providers, [&](const ProviderChoice& choice) { return choice.name != provider.name; });
    all.push_back(peaks_of(provider.name, steps, report, own));
  }
  return all;
}

}  // namespace tenspeed::diagnose
