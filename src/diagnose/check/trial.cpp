#include "diagnose/check/trial.h"

#include <algorithm>
#include <limits>

#include "diagnose/check/distance.h"
#include "diagnose/check/range_faults.h"

namespace tenspeed::diagnose {
namespace {

// The drift is one draw, of few flips where values are quantised, so another right answer may lie further off.
constexpr double kMargin = 8;

}  // namespace

double Outcome::error() const { return errors.empty() ? 0 : std::ranges::max(errors); }

Outcome Trial::measure(Attempt attempt) const {
  std::vector<double> errors(expected_.size(), attempt.failure.empty() ? 0 : std::numeric_limits<double>::infinity());
  for (const Values& outputs : attempt.runs) {
    for (size_t i = 0; i < outputs.size(); ++i) errors[i] = std::max(errors[i], distance(outputs[i], expected_[i]));
  }
  const Rounding rounding = rounding_of(graph(), attempt.report);
  return {std::move(errors), rounding, std::move(attempt.report), std::move(attempt.failure)};
}

bool Trial::agrees(const Outcome& outcome, size_t output) const {
  const DType dtype = expected_[output].dtype();
  const bool is_exact = is_integer(dtype) || dtype == DType::Bool || dtype == DType::String;
  return outcome.errors[output] <= (is_exact ? 0 : outcome.rounding.tolerance);
}

bool Trial::agrees(const Outcome& outcome) const {
  for (size_t i = 0; i < expected_.size(); ++i) {
    if (!agrees(outcome, i)) return false;
  }
  return true;
}

bool Trial::drifts(const Outcome& outcome, size_t output) {
  if (!outcome.failure.empty()) return false;
  // Then the plain answer is no standard: kernels spread a NaN differently, and wider ones do not overflow.
  if (extremes_of(expected_[output]).has_nan || overflows_float16()) return true;
  for (const double noise : {outcome.rounding.noise, -outcome.rounding.noise}) {
    if (!drifts_.contains(noise)) drifts_[noise] = drift_of(example_, expected_, noise);
    if (outcome.errors[output] <= kMargin * drifts_[noise][output]) return true;
  }
  return false;
}

std::optional<size_t> Trial::wrong_output(const Outcome& outcome) {
  for (size_t i = 0; i < expected_.size(); ++i) {
    if (!agrees(outcome, i) && !drifts(outcome, i)) return i;
  }
  return std::nullopt;
}

bool Trial::overflows_float16() {
  if (!overflows_float16_) {
    bool makes_float16 = false;
    visit_nodes(graph(), [&](const Node& node) {
      makes_float16 |= node.output() != nullptr && node.output()->type.dtype == DType::Float16;
    });
    overflows_float16_ = makes_float16 && find_range_faults(example_).overflow;
  }
  return *overflows_float16_;
}

}  // namespace tenspeed::diagnose
