#pragma once

#include <span>
#include <vector>

#include "quantize/job.h"
#include "quantize/samples.h"

namespace tenspeed::quantize {

/// A model's outputs for some samples, to compare other forms of it with.
class ReferenceOutputs {
 public:
  ReferenceOutputs(const Model& model, std::span<const Sample> samples, const Job& job);

  /// The error of the worst output, over all the samples together. For floats it is the length of the difference over
  /// the length of the reference, and is infinite if a value is no longer finite. For other types it is the share of
  /// elements that differ. A result of another shape counts as wholly wrong.
  double error_of(const Model& model, const Job& job) const;

 private:
  std::span<const Sample> samples_;
  std::vector<std::vector<StoredValue>> outputs_;  // by sample
};

/// The same measure, for outputs that are at hand: a list of them for each sample.
double error_between(std::span<const std::vector<Value>> actual, std::span<const std::vector<Value>> expected);

}  // namespace tenspeed::quantize
