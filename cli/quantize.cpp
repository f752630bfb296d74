#include <algorithm>

#include "commands.h"
#include "core/format.h"
#include "json_output.h"
#include "progress.h"
#include "quantize/error_budget.h"
#include "quantize/model_file.h"
#include "sample_files.h"
#include "table.h"

namespace tenspeed::cli {
namespace {

using namespace tenspeed::quantize;

// In the order of their enumerations.
constexpr std::string_view kMethods[] = {"dynamic", "static", "int4", "fp16"};
constexpr std::string_view kCalibrations[] = {"minmax", "entropy", "percentile"};

template <class Enum>
Enum from_name(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

std::string output_path(const Arguments& arguments) {
  if (arguments.quantize.output) return *arguments.quantize.output;
  std::string_view stem = arguments.model;
  if (stem.ends_with(".onnx")) stem.remove_suffix(5);
  return format("{}.quantized.onnx", stem);
}

Recipe recipe_for(const Model& model, const QuantizeArguments& given) {
  Recipe recipe{.method = given.method == "auto" ? usual_method(model, given.data.has_value())
                                                 : from_name<Method>(kMethods, given.method),
                .excluded = {given.excluded.begin(), given.excluded.end()},
                .keep_io_types = given.keep_io_types,
                .max_error = given.max_error};
  const auto expect = [&](bool is_met, std::string_view flag, std::string_view need) {
    if (!is_met) throw UsageError(format("{} needs {}", flag, need));
  };
  expect(given.data || !given.max_error, "--max-error", "--data");
  expect(given.data || recipe.method != Method::Static, "--method static", "--data");
  expect(!given.calibration || recipe.method == Method::Static, "--calibration", "--method static");
  expect(!given.block_size || recipe.method == Method::Int4, "--block-size", "--method int4");
  expect(!given.keep_io_types || recipe.method == Method::Float16, "--keep-io-types", "--method fp16");
  if (given.calibration) recipe.calibration = from_name<CalibrationMethod>(kCalibrations, *given.calibration);
  if (given.block_size) recipe.block_size = *given.block_size;
  return recipe;
}

struct Result {
  std::string path;
  std::string_view method;
  Outcome outcome;
  uint64_t bytes_before;
  uint64_t bytes_after;
};

std::string as_json(const Result& result) {
  const auto pair = [](double before, double after) {
    return json_object({{"before", format("{}", before)}, {"after", format("{}", after)}});
  };
  const std::optional<Measurements>& measured = result.outcome.measured;
  std::vector<std::string> ranking;
  for (const Harm& harm : result.outcome.ranking) {
    ranking.push_back(json_object({{"node", json_string(harm.node)},
                                   {"error", json_number(harm.error)},
                                   {"kept_as", harm.kept_as.empty() ? "null" : json_string(harm.kept_as)}}));
  }
  return json_object(
      {{"file", json_string(result.path)},
       {"method", json_string(result.method)},
       {"quantized_nodes", std::to_string(result.outcome.quantized_nodes)},
       {"bytes", pair(static_cast<double>(result.bytes_before), static_cast<double>(result.bytes_after))},
       {"held_out_samples", std::to_string(measured ? measured->samples : 0)},
       {"output_error", measured ? json_number(measured->error) : "null"},
       {"latency_ms", measured ? pair(1e3 * measured->seconds_before, 1e3 * measured->seconds_after) : "null"},
       {"faster", measured ? format("{}", measured->is_faster()) : "null"},
       {"ranking", json_array(ranking)}});
}

std::string verdict(const std::optional<Measurements>& measured) {
  if (!measured) return "Error and speed were not measured; --data gives the samples for that.";
  const double speedup = measured->seconds_before / measured->seconds_after;
  return format("The result is {}: {:.2f} times the speed of the source on this machine.",
                measured->is_faster() ? "faster" : "NOT faster", speedup);
}

std::string as_text(const Result& result) {
  Table kept("lrl", {"Node", "Error alone", "Kept as"});
  for (const Harm& harm : result.outcome.ranking) {
    if (!harm.kept_as.empty()) kept.add({harm.node, format("{:.3g}", harm.error), std::string(harm.kept_as)});
  }
  const auto mebibytes = [](uint64_t bytes) { return format("{:.2f}", static_cast<double>(bytes) / (1 << 20)); };
  Table change("lrr", {"", "Before", "After"});
  change.add({"Size, MiB", mebibytes(result.bytes_before), mebibytes(result.bytes_after)});
  if (const std::optional<Measurements>& measured = result.outcome.measured) {
    change.add({format("Error on {} held-out samples", measured->samples), "0", format("{:.3g}", measured->error)});
    change.add({"Latency, ms", format("{:.3f}", 1e3 * measured->seconds_before),
                format("{:.3f}", 1e3 * measured->seconds_after)});
  }
  return format("{}{}Wrote {}: {}, {} nodes.\n{}\n", kept.text(), change.text(), result.path, result.method,
                result.outcome.quantized_nodes, verdict(result.outcome.measured));
}

}  // namespace

Answer quantize_model(const Arguments& arguments) {
  const QuantizeArguments& given = arguments.quantize;
  ModelFile file(ModelSource::of_file(arguments.model));
  const Recipe recipe = recipe_for(file.model, given);
  const std::string path = output_path(arguments);
  file.prepare_to_save(path);
  const std::vector<Sample> samples = given.data ? read_samples(file.model, *given.data) : std::vector<Sample>();

  ProgressDisplay display(arguments.session.log_severity);
  const Job job{arguments.session, [&](auto... step) { display.show(step...); }};
  Outcome outcome = quantize_within_budget(file.model, samples, recipe, job);
  const Result result{path, kMethods[static_cast<size_t>(recipe.method)], std::move(outcome), file.source_bytes(),
                      file.save(path, given.external_data, job)};
  return {as_json(result), as_text(result)};
}

}  // namespace tenspeed::cli
