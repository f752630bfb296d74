#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quantize/calibrate.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

enum class Method : uint8_t { Dynamic, Static, Int4, Float16 };

struct Recipe {
  Method method = Method::Dynamic;
  Names excluded = {};
  CalibrationMethod calibration = CalibrationMethod::MinMax;
  int64_t block_size = 32;
  bool keep_io_types = false;
  /// As `ReferenceOutputs` measures it.
  std::optional<double> max_error = {};
};

struct Harm {
  std::string node;
  /// Of the outputs, when this node alone is quantised.
  double error = 0;
  /// "int8" or "float" for a node that was kept in higher precision, and otherwise empty.
  std::string_view kept_as = {};
};

/// On the samples that were held out.
struct Measurements {
  size_t samples = 0;
  double error = 0;
  double seconds_before = 0;
  double seconds_after = 0;

  /// A gain under 5% may be noise.
  bool is_faster() const { return seconds_before > 1.05 * seconds_after; }
};

struct Outcome {
  size_t quantized_nodes = 0;
  /// The worst first. Empty if the error was within the budget with every node quantised.
  std::vector<Harm> ranking = {};
  /// Nothing without samples.
  std::optional<Measurements> measured = {};
};

/// Static if there are samples and the model has more convolutions than matrix products; otherwise dynamic.
Method usual_method(const Model& model, bool has_samples);

constexpr bool is_held_out(size_t sample) { return sample % 4 == 1; }

/// Quantises all but as few of the most harmful nodes as the budget needs. Every fourth sample is held out of
/// calibration and ranking, and the error is measured on those. Throws if no node can be quantised within the budget.
Outcome quantize_within_budget(Model& model, std::span<const Sample> samples, const Recipe& recipe, const Job& job);

}  // namespace tenspeed::quantize
