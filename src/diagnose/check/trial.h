#pragma once

#include <map>
#include <optional>

#include "diagnose/check/rounding.h"

namespace tenspeed::diagnose {

/// How far an attempt's outputs lie from the right ones.
struct Outcome {
  std::vector<double> errors;  ///< for each output, of the worst run; infinite after a failure
  Rounding rounding;
  Report report;
  std::string failure;

  /// Of the worst output; 0 if there is none.
  double error() const;
};

/// An example with its right answers, to judge other answers by.
class Trial {
 public:
  Trial(Example example, Values expected) : example_(std::move(example)), expected_(std::move(expected)) {}
  /// Runs the plain kernels.
  explicit Trial(Example example) : example_(std::move(example)), expected_(run_plain(copy_example(example_))) {}

  const Example& example() const { return example_; }
  const Graph& graph() const { return *example_.model.graph; }
  const Values& expected() const { return expected_; }

  Outcome measure(Attempt attempt) const;
  Outcome run(const SessionOptions& options) const { return measure(attempt(example_, options)); }

  /// Integers, booleans and strings have no tolerance.
  bool agrees(const Outcome& outcome, size_t output) const;
  bool agrees(const Outcome& outcome) const;
  /// Whether the output moves about as far when the plain kernels merely round differently.
  bool drifts(const Outcome& outcome, size_t output);
  /// The first output that neither agrees nor drifts.
  std::optional<size_t> wrong_output(const Outcome& outcome);
  bool is_wrong_with(const SessionOptions& options) { return wrong_output(run(options)).has_value(); }

 private:
  bool overflows_float16();

  Example example_;
  Values expected_;
  std::map<double, std::vector<double>> drifts_;  // by noise
  std::optional<bool> overflows_float16_;
};

}  // namespace tenspeed::diagnose
