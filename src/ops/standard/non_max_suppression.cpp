#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

void suppression_shapes(Inference& node) {
  expect_dtype(node, 0, "boxes", {DType::Float32});
  expect_dtype(node, 2, "max_output_boxes_per_class", {DType::Int64});
  for (const size_t i : {1, 3, 4}) expect_dtype(node, i, "scores and thresholds", {DType::Float32});
  expect_dims(node, 0, "boxes", {Dim::unknown(), Dim::unknown(), 4});
  expect_dims(node, 1, "scores", {node.dims(0)[0], Dim::unknown(), node.dims(0)[1]});
  expect_one_element(node, 2, "max_output_boxes_per_class");
  expect_one_element(node, 3, "iou_threshold");
  expect_one_element(node, 4, "score_threshold");
  node.set_dims(0, {Dim::unknown(), 3});
}

struct Box {
  Box(const float* v, bool centred) {
    for (int i = 0; i < 2; ++i) {
      low[i] = centred ? v[i] - v[i + 2] / 2 : std::min(v[i], v[i + 2]);
      high[i] = centred ? v[i] + v[i + 2] / 2 : std::max(v[i], v[i + 2]);
    }
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float low[2] = {};
  float high[2] = {};
};

float intersection_over_union(const Box& a, const Box& b) {
  const auto overlap = [&](int i) { return std::min(a.high[i], b.high[i]) - std::max(a.low[i], b.low[i]); };
  if (overlap(0) <= 0 || overlap(1) <= 0) return 0;
  const float intersection = overlap(0) * overlap(1);
  return intersection / (a.area() + b.area() - intersection);
}

/// The boxes that score above the threshold, if there is one: the best first, and equals in their own order.
std::vector<int64_t> rank_boxes(const float* scores, int64_t count, const Tensor* threshold) {
  std::vector<int64_t> order;
  for (int64_t i = 0; i < count; ++i) {
    if (threshold != nullptr ? scores[i] > *threshold->data<float>() : !std::isnan(scores[i])) order.push_back(i);
  }
  std::ranges::sort(order,
                    [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  return order;
}

void suppress(Call& call) {
  const Tensor& scores = call.input(1);
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  const int64_t most = call.has_input(2) ? int_at(call.input(2)) : 0;
  const float threshold = call.has_input(3) ? *call.input(3).data<float>() : 0;
  require(threshold >= 0 && threshold <= 1, "iou_threshold must be between 0 and 1, got {}", threshold);
  const bool centred = call.op.get_bool("center_point_box");
  std::vector<int64_t> selected;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    const float* boxes = call.input(0).data<float>() + row / classes * count * 4;
    std::vector<Box> kept;
    for (const int64_t i : rank_boxes(scores.data<float>() + row * count, count, call.optional_input(4))) {
      if (std::ssize(kept) >= most) break;
      const Box box(boxes + i * 4, centred);
      const auto hides = [&](const Box& better) { return intersection_over_union(better, box) > threshold; };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      for (const int64_t index : {row / classes, row % classes, i}) selected.push_back(index);
    }
  }
  call.set_output(0, Tensor::of<int64_t>({std::ssize(selected) / 3, 3}, selected));
}

}  // namespace

void register_non_max_suppression(OpRegistry& ops) {
  ops.add("NonMaxSuppression", {.since = 10,
                                .inputs = {2, 5},
                                .attributes = "center_point_box",
                                .types = outputs_are<DType::Int64>,
                                .shapes = suppression_shapes,
                                .compute = suppress,
                                .data_dependent = true});
}

}  // namespace tenspeed
