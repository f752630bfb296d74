#include "quantize/calibrate.h"

#include <optional>

#include "core/check.h"
#include "formats/onnx/unique_names.h"
#include "passes/queries.h"
#include "quantize/bias_correction.h"
#include "quantize/histogram.h"
#include "quantize/run_samples.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {
namespace {

std::vector<const Edge*> name_activations(Graph& graph) {
  std::vector<Edge*> edges = graph.inputs();
  for (const Node* node : graph.nodes()) edges.insert(edges.end(), node->outputs().begin(), node->outputs().end());
  std::erase_if(edges, [](const Edge* edge) { return !passes::is_float32(edge) || weights_of(edge); });
  onnx::UniqueNames names;
  for (Edge* edge : edges) edge->name = names.claim(edge->name);
  return {edges.begin(), edges.end()};
}

bool is_convolved(const Edge* edge) {
  return std::ranges::any_of(edge->uses(),
                             [](const Use& use) { return use.input == 0 && use.node->operation.is("Conv"); });
}

std::vector<Statistics> measure(const Model& model, std::span<const Sample> samples, std::span<const Edge* const> edges,
                                bool averages, const Job& job) {
  std::vector<Statistics> ranges(edges.size());
  std::vector<ChannelMeans> channels(edges.size());
  const auto count = static_cast<float>(samples.size());
  const auto note = [&](size_t /*sample*/, size_t edge, const Value& value) {
    Range seen;
    if (value.is_tensor()) seen.add(value.tensor().span<float>());
    if (value.is_tensor() && is_convolved(edges[edge])) channels[edge].add(value.tensor());
    Range& range = ranges[edge];
    if (averages) seen = {range.low + seen.low / count, range.high + seen.high / count, seen.all_finite};
    range.add(seen);
  };
  watch(model, samples, edges, note, "Calibrating", job);
  for (size_t i = 0; i < edges.size(); ++i) ranges[i].means = channels[i].means();
  return ranges;
}

/// There is a second run, so that every sample is counted in the same bins, whatever their order.
void clip_outliers(const Model& model, std::span<const Sample> samples, std::span<const Edge* const> edges,
                   const CalibrationOptions& options, std::vector<Statistics>& ranges, const Job& job) {
  std::vector<std::optional<Histogram>> histograms(edges.size());
  for (size_t i = 0; i < edges.size(); ++i) {
    // A mask must still look like one.
    const float largest = ranges[i].magnitude();
    if (ranges[i].all_finite && largest > 0 && largest < kLeastStandInForInfinity) histograms[i].emplace(largest);
  }
  const auto count = [&](size_t /*sample*/, size_t edge, const Value& value) {
    if (histograms[edge] && value.is_tensor()) histograms[edge]->add(value.tensor().span<float>());
  };
  watch(model, samples, edges, count, "Counting values", job);
  for (size_t i = 0; i < edges.size(); ++i) {
    if (!histograms[i]) continue;
    Range& range = ranges[i];
    const int64_t levels = int64_t{1} << (options.bits - (range.low < 0 ? 1 : 0));
    const float limit = options.method == CalibrationMethod::Percentile ? histograms[i]->percentile(options.percentile)
                                                                        : histograms[i]->least_divergent_limit(levels);
    range = {std::max(range.low, -limit), std::min(range.high, limit)};
  }
}

}  // namespace

Ranges calibrate(Model& model, std::span<const Sample> samples, const CalibrationOptions& options, const Job& job) {
  require(!samples.empty(), "{}: calibration needs at least one sample, got none", model.origin);
  const std::vector<const Edge*> edges = name_activations(*model.graph);
  std::vector<Statistics> ranges = measure(model, samples, edges, options.averages, job);
  if (options.method != CalibrationMethod::MinMax) clip_outliers(model, samples, edges, options, ranges, job);
  Ranges by_name;
  for (size_t i = 0; i < edges.size(); ++i) {
    Range& range = by_name[edges[i]->name] = ranges[i];
    if (options.symmetric) range.low = -(range.high = range.magnitude());
  }
  return by_name;
}

}  // namespace tenspeed::quantize
