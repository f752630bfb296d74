#include <cmath>
#include <nlohmann/json.hpp>

#include "diagnose/tune/tune.h"
#include "stage/settings_file.h"

namespace tenspeed::diagnose::tuning {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const Trial& trial) {
  const std::optional<Figures>& figures = trial.figures;
  return {{"precision", trial.precision},
          {"provider", trial.provider},
          {"level", stage::name_of(trial.level)},
          {"threads", trial.threads},
          {"callers", trial.callers},
          {"batch", trial.batch > 0 ? Json(trial.batch) : Json()},
          {"error", std::isfinite(trial.error) ? Json(trial.error) : Json("Infinity")},
          {"latency_ms", figures ? Json(1e3 * figures->latency_seconds) : Json()},
          {"items_per_second", figures ? Json(figures->items_per_second) : Json()},
          {"memory_bytes", figures ? Json(figures->memory_bytes) : Json()},
          {"gain", trial.gain ? Json(*trial.gain) : Json()},
          {"verdict", trial.verdict}};
}

Json describe(const Value& value) {
  if (!value.is_tensor()) return nullptr;
  const Shape& shape = value.tensor().shape();
  return {{"dtype", to_string(value.dtype())}, {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
}

Json describe(const Gain& gain) {
  return {{"estimate", gain.estimate}, {"low", gain.low}, {"high", gain.high}, {"rounds", gain.rounds}};
}

}  // namespace

std::string to_json(const Outcome& outcome) {
  Json json = {{"goal", name_of(outcome.goal)},
               {"file", outcome.file},
               {"model", outcome.model.empty() ? Json() : Json(outcome.model)},
               {"winner", describe(outcome.trials[outcome.winner])},
               {"gain", outcome.gain ? describe(*outcome.gain) : Json()},
               {"seconds", outcome.seconds},
               {"ran_out_of_time", outcome.ran_out_of_time},
               {"error_samples", outcome.error_samples},
               {"inputs", Json::object()},
               {"trials", Json::array()},
               {"skipped", Json::object()}};
  for (const auto& [name, value] : outcome.timed_inputs) json["inputs"][name] = describe(value);
  for (const Trial& trial : outcome.trials) json["trials"].push_back(describe(trial));
  for (const auto& [change, reason] : outcome.skipped) json["skipped"][change] = reason;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tenspeed::diagnose::tuning
