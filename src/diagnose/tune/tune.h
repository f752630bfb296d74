#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/subject.h"
#include "diagnose/tune/duel.h"
#include "quantize/samples.h"

namespace tenspeed::diagnose::tuning {

enum class Goal { Latency, Throughput, Memory };

/// Throws unless it is "latency", "throughput" or "memory".
Goal goal_named(std::string_view name);
std::string_view name_of(Goal goal);

struct Request {
  Goal goal = Goal::Latency;
  double seconds = 60;
  /// Allows lossy choices, and needs samples. It is measured as `quantize::ReferenceOutputs` does.
  std::optional<double> max_error;
  /// Real inputs for that model, if there are any.
  std::function<std::vector<quantize::Sample>(const Model&)> read_samples;
  /// Otherwise the first sample is timed, if there is one.
  bool times_subject_inputs = false;
  /// The TOML file to write; beside the model if it is empty.
  std::string output;
};

struct Figures {
  double latency_seconds = 0;
  /// An item is the inputs as they were given, of which a batch holds several.
  double items_per_second = 0;
  int64_t memory_bytes = 0;
};

/// One combination that was tried.
struct Trial {
  std::string precision;
  std::string provider;
  OptimizationLevel level = OptimizationLevel::All;
  int threads = 1;
  int callers = 1;
  int64_t batch = 0;  ///< 0: as given
  double error = 0;
  /// These two may be missing if the error ruled it out. The gain is the ratio of its figure in the goal to the
  /// default's.
  std::optional<Figures> figures;
  std::optional<double> gain;
  std::string verdict;
};

struct Outcome {
  Goal goal = Goal::Latency;
  double seconds = 0;
  bool ran_out_of_time = false;
  Inputs timed_inputs;
  size_t error_samples = 0;   ///< the real ones that errors were measured on
  std::vector<Trial> trials;  ///< the default first
  size_t winner = 0;
  /// From turns that had no part in choosing the winner. Nothing if that is the default.
  std::optional<Gain> gain;
  /// What was not tried, and why.
  std::vector<std::pair<std::string, std::string>> skipped;
  std::string file;
  std::string model;  ///< that the file names; empty for bytes
};

/// The subject's options are the default that a change must beat. Its providers, if it has any, are kept, and its
/// threads are the most to use.
Outcome tune(const Subject& subject, const Request& request);

std::string to_json(const Outcome& outcome);

}  // namespace tenspeed::diagnose::tuning
