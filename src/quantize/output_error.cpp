#include "quantize/output_error.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/convert.h"
#include "quantize/run_samples.h"

namespace tenspeed::quantize {
namespace {

/// Sums over the elements of one output.
class Difference {
 public:
  void add(const Value& actual, const Value& expected) {
    if (actual.kind() != expected.kind()) return add_mismatch(expected);
    if (expected.is_tensor()) {
      add(actual.tensor(), expected.tensor());
    } else if (expected.kind() == ValueKind::Map) {
      add(actual.map_values(), expected.map_values());
    } else if (expected.kind() == ValueKind::Sequence) {
      if (actual.items().size() != expected.items().size()) return add_mismatch(expected);
      for (size_t i = 0; i < expected.items().size(); ++i) add(actual.items()[i], expected.items()[i]);
    }
  }

  double error() const {
    if (wrong_ == 0) return 0;
    const double share = wrong_ / (whole_ > 0 ? whole_ : 1);
    return is_squared_ ? std::sqrt(share) : share;
  }

 private:
  void add(const Tensor& actual, const Tensor& expected) {
    if (actual.shape() != expected.shape()) return add_mismatch(expected);
    if (is_floating(expected.dtype())) {
      is_squared_ = true;
      return add_floats(convert(actual, DType::Float32), convert(expected, DType::Float32));
    }
    const size_t width = size_of(expected.dtype());
    const auto element = [&](const Tensor& tensor, int64_t i) -> std::string_view {
      if (tensor.dtype() == DType::String) return tensor.data<std::string>()[i];
      return {static_cast<const char*>(tensor.raw()) + i * width, width};
    };
    for (int64_t i = 0; i < expected.size(); ++i) wrong_ += element(actual, i) != element(expected, i) ? 1 : 0;
    whole_ += static_cast<double>(expected.size());
  }

  void add_floats(const Tensor& actual, const Tensor& expected) {
    const float* next = actual.data<float>();
    for (const double wanted : expected.span<float>()) {
      const double got = *next++;
      if (!std::isfinite(wanted)) continue;
      whole_ += wanted * wanted;
      wrong_ += std::isfinite(got) ? (got - wanted) * (got - wanted) : std::numeric_limits<double>::infinity();
    }
  }

  void add_mismatch(const Value& expected) {
    Difference own;
    own.add(expected, expected);
    const double weight = own.whole_ > 0 ? own.whole_ : 1;
    wrong_ += weight;
    whole_ += weight;
  }

  double wrong_ = 0;
  double whole_ = 0;
  bool is_squared_ = false;
};

double worst_of(const std::vector<Difference>& differences) {
  double worst = 0;
  for (const Difference& difference : differences) worst = std::max(worst, difference.error());
  return worst;
}

void watch_outputs(const Model& model, std::span<const Sample> samples, const Watcher& watcher, const Job& job) {
  const std::vector<const Edge*> outputs(model.graph->outputs().begin(), model.graph->outputs().end());
  watch(model, samples, outputs, watcher, "Running the samples", job);
}

}  // namespace

ReferenceOutputs::ReferenceOutputs(const Model& model, std::span<const Sample> samples, const Job& job)
    : samples_(samples), outputs_(samples.size(), std::vector<StoredValue>(model.outputs.size())) {
  TensorStore store;
  const auto keep = [&](size_t sample, size_t output, const Value& value) {
    outputs_[sample][output] = {value, store};
  };
  watch_outputs(model, samples, keep, job);
}

double ReferenceOutputs::error_of(const Model& model, const Job& job) const {
  std::vector<Difference> differences(model.outputs.size());
  const auto compare = [&](size_t sample, size_t output, const Value& value) {
    differences[output].add(value, outputs_[sample][output].value());
    outputs_[sample][output].done_reading();
  };
  watch_outputs(model, samples_, compare, job);
  return worst_of(differences);
}

double error_between(std::span<const std::vector<Value>> actual, std::span<const std::vector<Value>> expected) {
  std::vector<Difference> differences(expected.empty() ? 0 : expected[0].size());
  for (size_t sample = 0; sample < expected.size(); ++sample) {
    for (size_t i = 0; i < differences.size(); ++i) differences[i].add(actual[sample][i], expected[sample][i]);
  }
  return worst_of(differences);
}

}  // namespace tenspeed::quantize
