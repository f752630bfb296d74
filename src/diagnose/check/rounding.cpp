#include "diagnose/check/rounding.h"

#include <bit>
#include <cmath>
#include <limits>

#include "core/convert.h"
#include "diagnose/check/distance.h"
#include "diagnose/check/taps.h"
#include "quantize/node_filter.h"

namespace tenspeed::diagnose {
namespace {

// Winograd's transforms lose a few bits of float32. The others are off by one unit in their last place.
constexpr Rounding kFloat32{.tolerance = 1e-4, .noise = 0x1p-18};
constexpr Rounding kFloat16{.tolerance = 4e-3, .noise = 0x1p-10};
constexpr Rounding kBFloat16{.tolerance = 3e-2, .noise = 0x1p-7};

/// These only move or pick elements, and a model may rely on that, as in `Equal(x, ReduceMax(x))`.
constexpr std::string_view kExactTypes =
    "Abs Clip Compress Concat ConstantOfShape DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND "
    "GlobalMaxPool Identity If Loop Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape Scan SequenceAt Slice "
    "SpaceToDepth Split Squeeze Tile TopK Transpose Unsqueeze Where";

/// Counts, and factors such as 0.5, are computed exactly, and often become sizes.
bool looks_exact(float number, DType dtype) {
  constexpr uint32_t kLowBits = 0x1fff;
  const bool is_short = dtype == DType::Float32 && (std::bit_cast<uint32_t>(number) & kLowBits) == 0;
  return is_short || number == std::trunc(number);
}

/// From 0.5 to 1, of either sign. Equal numbers stay equal.
float share_for(float number) {
  uint32_t hash = std::bit_cast<uint32_t>(number) * 0x9e3779b1U;
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  const float size = 0.5F + static_cast<float>(hash >> 8 & 0xffff) * 0x1p-17F;
  return hash >> 31 != 0 ? size : -size;
}

Value with_noise(const Value& value, float noise) {
  const DType dtype = value.is_tensor() ? value.dtype() : DType::Undefined;
  if (dtype != DType::Float32 && dtype != DType::Float16 && dtype != DType::BFloat16) return value.clone();
  Tensor numbers = convert(value.tensor(), DType::Float32).clone();
  for (float& number : numbers.span<float>()) {
    if (!looks_exact(number, dtype)) number += number * noise * share_for(number);
  }
  return convert(numbers, dtype);
}

}  // namespace

std::string precision_of(const Report& report) {
  return report.precision == "fp32" && !report.gpu.precision.empty() ? report.gpu.precision : report.precision;
}

Rounding rounding_of(const Graph& graph, const Report& report) {
  const std::string precision = precision_of(report);
  bool has_float16 = precision == "fp16" || precision == "tf32";
  bool has_bfloat16 = precision == "bf16";
  visit_nodes(graph, [&](const Node& node) {
    for (const auto* edges : {&node.inputs(), &node.outputs()}) {
      for (const Edge* edge : *edges) {
        has_float16 |= edge != nullptr && edge->type.dtype == DType::Float16;
        has_bfloat16 |= edge != nullptr && edge->type.dtype == DType::BFloat16;
      }
    }
    // This level lets a kernel round the activations to 8 bits, as many as bfloat16 has.
    has_bfloat16 |= node.operation.type == "MatMulNBits" && node.operation.get_int("accuracy_level", 0) == 4;
  });
  return has_bfloat16 ? kBFloat16 : has_float16 ? kFloat16 : kFloat32;
}

std::vector<double> drift_of(const Example& example, const Values& expected, double noise) {
  const auto is_rounded = [](const Edge& edge) {
    const bool may_be_float = is_floating(edge.type.dtype) || edge.type.dtype == DType::Undefined;
    return may_be_float && !(edge.producer() && quantize::is_listed(edge.producer()->operation.type, kExactTypes));
  };
  const auto disturb = [&](const Edge& /*edge*/, const Value& value) {
    return with_noise(value, static_cast<float>(noise));
  };
  std::vector<double> drifts(expected.size(), std::numeric_limits<double>::infinity());
  try {
    const Values outputs = run_altered(example, is_rounded, disturb);
    for (size_t i = 0; i < drifts.size(); ++i) drifts[i] = distance(outputs[i], expected[i]);
  } catch (const Error&) {
    // Rounding decides a size or an index here, so it may do anything.
  }
  return drifts;
}

}  // namespace tenspeed::diagnose
