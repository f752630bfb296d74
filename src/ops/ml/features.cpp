// Preparing numeric features.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/classical.h"
#include "ops/support/elements.h"
#include "ops/support/indices.h"
#include "ops/support/unary.h"

namespace tenspeed {
namespace {

constexpr auto kFeatureTypes = kFloats | TypeList<int32_t, int64_t>();

void feature_shapes(Inference& node) {
  expect_numbers(node);
  same_dims_as_input(node);
}

/// A list has one value for each feature, or one for all.
void expect_per_feature(const Inference& node, std::string_view name, size_t length) {
  expect_least_rank(node, 0, "the input", 1);
  if (length != 1) require_length(name, length, node.dims(0).back());
}

template <class T>
T for_feature(std::span<const T> values, int64_t feature) {
  return values[values.size() > 1 ? feature : 0];
}

/// Sets each element of the output to `function(element, feature)`.
template <class From, class To, class Function>
void map_features(Call& call, Function function) {
  const Tensor& input = call.input(0);
  const From* x = input.data<From>();
  To* y = call.output().data<To>();
  for (int64_t first = 0, features = input.shape().back(); first < input.size(); first += features) {
    for (int64_t i = 0; i < features; ++i) y[first + i] = static_cast<To>(function(x[first + i], i));
  }
}

void scaler_shapes(Inference& node) {
  feature_shapes(node);
  for (const std::string_view name : {"offset", "scale"})
    expect_per_feature(node, name, node.op.get_floats(name).size());
}

void scaler(Call& call) {
  const std::span<const float> offset = call.op.get_floats("offset");
  const std::span<const float> scale = call.op.get_floats("scale");
  dispatch(kFeatureTypes, call.input(0).dtype(), [&]<class T>() {
    using Real = std::common_type_t<T, float>;
    map_features<T, float>(
        call, [&](T x, int64_t i) { return (static_cast<Real>(x) - for_feature(offset, i)) * for_feature(scale, i); });
  });
}

void imputer_shapes(Inference& node) {
  feature_shapes(node);
  if (is_floating(node.dtype(0))) {
    expect_per_feature(node, "imputed_value_floats", node.op.get_floats("imputed_value_floats").size());
  } else {
    expect_per_feature(node, "imputed_value_int64s", node.op.get_ints("imputed_value_int64s").size());
  }
}

void imputer(Call& call) {
  dispatch(kFeatureTypes, call.input(0).dtype(), [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      const T missing = call.op.get_float("replaced_value_float", 0);
      const std::span<const float> values = call.op.get_floats("imputed_value_floats");
      map_features<T, T>(call, [&](T x, int64_t i) {
        return x == missing || (std::isnan(x) && std::isnan(missing)) ? for_feature(values, i) : x;
      });
    } else {
      const int64_t missing = call.op.get_int("replaced_value_int64", 0);
      const std::span<const int64_t> values = call.op.get_ints("imputed_value_int64s");
      map_features<T, T>(call, [&](T x, int64_t i) { return x == missing ? for_feature(values, i) : x; });
    }
  });
}

void binarizer(Call& call) {
  const double threshold = call.op.get_float("threshold", 0);
  map_elements(call, kFeatureTypes, [&](auto x) { return static_cast<double>(x) > threshold ? 1 : 0; });
}

void normalizer_shapes(Inference& node) {
  sample_dims(node);
  same_dims_as_input(node);
}

void normalizer(Call& call) {
  enum class Norm : uint8_t { Max, L1, L2 };
  const auto kind = get_choice<Norm>(call.op, "norm", {"MAX", "L1", "L2"});
  const Tensor x = convert(call.input(0), DType::Float32);
  float* y = call.output().data<float>();
  for (int64_t first = 0, features = x.shape().back(); first < x.size(); first += features) {
    const std::span<const float> row = x.span<float>().subspan(first, features);
    double norm = kind == Norm::Max ? row[0] : 0;
    for (const double value : row) {
      norm = kind == Norm::Max ? std::max(norm, value) : norm + (kind == Norm::L1 ? std::abs(value) : value * value);
    }
    if (kind == Norm::L2) norm = std::sqrt(norm);
    for (const float value : row) *y++ = norm != 0 ? static_cast<float>(value / norm) : value;
  }
}

void extractor_shapes(Inference& node) {
  expect_least_rank(node, 0, "the input", 1);
  expect_indices(node, 1);
  Dims dims = node.rank(0) > 1 ? node.dims(0) : Dims{1, 1};
  dims.back() = product(node.dims(1));
  node.set_dims(0, dims);
}

void extractor(Call& call) {
  const Indices indices(call.input(1));
  const int64_t count = call.input(1).size();
  const int64_t features = call.input(0).shape().back();
  dispatch_storage(call.input(0).dtype(), [&]<class T>() {
    const T* x = storage<T>(call.input(0));
    T* y = storage<T>(call.output());
    for (int64_t first = 0; first < call.output().size(); first += count, x += features) {
      for (int64_t i = 0; i < count; ++i) y[first + i] = x[indices.within(i, features)];
    }
  });
}

void vectorizer_shapes(Inference& node) {
  const std::span<const int64_t> widths = node.op.get_ints("inputdimensions");
  require_length("inputdimensions", widths.size(), static_cast<int64_t>(node.input_count()));
  const Dim rows = sample_dims(node)[0];
  Dim total = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    require(widths[i] >= 0, "inputdimensions must not be negative, got {}", widths[i]);
    require(!differ(sample_dims(node, i)[0], rows), "input {} must have {} rows, got {}", i, rows, node.dims(i));
    total = total + widths[i];
  }
  node.set_dims(0, {rows, total});
}

// Each input is cut or padded to its width.
void vectorizer(Call& call) {
  Tensor& y = call.output();
  fill_all(y);
  const std::span<const int64_t> widths = call.op.get_ints("inputdimensions");
  int64_t first = 0;
  for (size_t i = 0; i < widths.size(); first += widths[i++]) {
    const Tensor x = convert(call.input(i), DType::Float32);
    const int64_t features = x.shape().back();
    for (int64_t row = 0; row < y.shape()[0]; ++row) {
      copy_run(x, row * features, y, row * y.shape()[1] + first, std::min(features, widths[i]));
    }
  }
}

}  // namespace

void register_features(OpRegistry& ops) {
  constexpr auto kFloatOutput = outputs_are<DType::Float32>;
  ops.add("Scaler", {.domain = kMlDomain,
                     .attributes = "offset scale",
                     .types = kFloatOutput,
                     .shapes = scaler_shapes,
                     .compute = scaler});
  ops.add("Imputer",
          {.domain = kMlDomain,
           .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
           .shapes = imputer_shapes,
           .compute = imputer});
  ops.add("Binarizer",
          {.domain = kMlDomain, .attributes = "threshold", .shapes = feature_shapes, .compute = binarizer});
  ops.add("Normalizer", {.domain = kMlDomain,
                         .attributes = "norm",
                         .types = kFloatOutput,
                         .shapes = normalizer_shapes,
                         .compute = normalizer});
  ops.add("ArrayFeatureExtractor",
          {.domain = kMlDomain, .inputs = {2}, .shapes = extractor_shapes, .compute = extractor});
  ops.add("FeatureVectorizer", {.domain = kMlDomain,
                                .inputs = {1, Arity::kAny},
                                .attributes = "inputdimensions",
                                .types = kFloatOutput,
                                .shapes = vectorizer_shapes,
                                .compute = vectorizer});
}

}  // namespace tenspeed
