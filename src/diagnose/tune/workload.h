#pragma once

#include <optional>
#include <vector>

#include "diagnose/made_up_inputs.h"

namespace tenspeed::diagnose::tuning {

/// The inputs that are timed, and those whose outputs must stay right.
class Workload {
 public:
  /// Runs them in `reference`. Without samples, the timed inputs serve as the only one.
  Workload(const Session& reference, Inputs timed, std::vector<Inputs> samples);

  /// The size of the timed inputs' first axis. Nothing unless the model takes several of them as one batch.
  std::optional<int64_t> batch_size() const { return batch_size_; }
  /// For timing: that many items as one batch.
  Inputs batch_of(int64_t items) const;

  /// Of the samples' outputs. With several items also of a batch, whose rows must be those of runs of their own.
  double error_of(const Session& session, int64_t items) const;

 private:
  struct Cases {
    std::vector<Inputs> inputs;
    std::vector<std::vector<Value>> outputs;

    void add(const Session& reference, Inputs given);
  };

  void prepare_batches(const Session& reference);

  Inputs timed_;
  Cases samples_;
  Cases rows_;  // of the timed inputs' shapes, and not all alike, so that it shows if a model mixes the rows of a batch
  std::optional<int64_t> batch_size_;
};

}  // namespace tenspeed::diagnose::tuning
