#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "quantize/job.h"
#include "quantize/range.h"
#include "quantize/samples.h"

namespace tenspeed::quantize {

/// Numbered as in ONNX Runtime.
enum class CalibrationMethod : uint8_t { MinMax, Entropy, Percentile };

struct CalibrationOptions {
  CalibrationMethod method = CalibrationMethod::MinMax;
  double percentile = 99.999;
  /// For MinMax: the mean of the samples' extremes, and not the most extreme.
  bool averages = false;
  /// Each range is widened until it is symmetric about zero.
  bool symmetric = false;
  /// Of the integers that the ranges are for.
  int bits = 8;
};

struct Statistics : Range {
  /// Of each channel, for the input of a Conv.
  std::vector<float> means = {};
};

/// By the name of the edge, so that it serves copies of the model too.
using Ranges = std::unordered_map<std::string, Statistics>;

/// The range of each float32 value of the main graph that is no weight. It first makes their names unique.
Ranges calibrate(Model& model, std::span<const Sample> samples, const CalibrationOptions& options, const Job& job);

}  // namespace tenspeed::quantize
