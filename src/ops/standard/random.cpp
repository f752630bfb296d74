#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/random_seed.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

/// A node with a seed draws the same numbers in every run. The distributions are written out because those of the
/// standard library differ between its implementations.
class Generator {
 public:
  explicit Generator(const Operation& operation) : engine_(seed_of(operation)) {}

  /// In [0, 1), with 53 bits: the sequence of NumPy's RandomState, which the standard's tests of Dropout expect.
  double uniform() {
    const auto high = static_cast<double>(engine_() >> 5);
    const auto low = static_cast<double>(engine_() >> 6);
    return (high * 0x1p26 + low) * 0x1p-53;
  }

  /// By the Box-Muller transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static uint32_t seed_of(const Operation& operation) {
    if (!operation.has("seed")) return next_random_seed();
    if (operation.is("Dropout")) return static_cast<uint32_t>(operation.get_int("seed"));
    return std::bit_cast<uint32_t>(operation.get_float("seed"));
  }

  std::mt19937 engine_;
};

template <class Draw>
void fill_randomly(Call& call, Draw draw) {
  Generator generator(call.op);
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    for (T& y : call.output().span<T>()) y = static_cast<T>(draw(generator));
  });
}

void random_uniform(Call& call) {
  const double low = call.op.get_float("low", 0);
  const double high = call.op.get_float("high", 1);
  fill_randomly(call, [=](Generator& generator) { return low + (high - low) * generator.uniform(); });
}

void random_normal(Call& call) {
  const double mean = call.op.get_float("mean", 0);
  const double scale = call.op.get_float("scale", 1);
  fill_randomly(call, [=](Generator& generator) { return mean + scale * generator.normal(); });
}

void shape_from_attribute(Inference& node) {
  require(node.op.has("shape"), "attribute 'shape' is missing");
  const std::span<const int64_t> shape = node.op.get_ints("shape");
  const Dims dims(shape.begin(), shape.end());
  require_sizes(dims, "the shape");
  node.set_dims(0, dims);
}

template <DType kDefault>
void dtype_attribute_or(Inference& node) {
  node.set_dtype(0, node.op.get_dtype("dtype", kDefault));
}

Schema random_of_shape(std::string_view attributes, void (*compute)(Call&)) {
  return {.inputs = {0},
          .attributes = attributes,
          .types = dtype_attribute_or<DType::Float32>,
          .shapes = shape_from_attribute,
          .compute = compute,
          .random = true,
          .widen = true};
}

Schema random_like(int64_t since, std::string_view attributes, void (*compute)(Call&)) {
  return {.since = since,
          .attributes = attributes,
          .types = dtype_attribute_or_input,
          .shapes = same_dims_as_input,
          .compute = compute,
          .random = true,
          .widen = true};
}

void bernoulli(Call& call) {
  const Tensor& input = call.input(0);
  Generator generator(call.op);
  Tensor draws(DType::Bool, input.shape());
  bool* draw = draws.data<bool>();
  dispatch(kFloats, input.dtype(), [&]<class T>() {
    for (const T probability : input.span<T>()) *draw++ = generator.uniform() < probability;
  });
  convert_into(draws, call.output());
}

void multinomial_shapes(Inference& node) {
  expect_rank(node, 0, "the input", 2);
  require(node.dims(0)[1] != 0, "there must be a class to draw, got {}", node.type(0));
  const Dims dims{node.dims(0)[0], node.op.get_int("sample_size", 1)};
  require_sizes(dims, "the number of samples");
  node.set_dims(0, dims);
}

void multinomial(Call& call) {
  const Tensor logits = convert(call.input(0), DType::Float64);
  const int64_t classes = logits.shape()[1];
  Generator generator(call.op);
  Tensor draws(DType::Int64, call.output().shape());
  auto* draw = draws.data<int64_t>();
  std::vector<double> cumulative(classes);
  for (int64_t batch = 0; batch < logits.shape()[0]; ++batch) {
    const double* row = logits.data<double>() + batch * classes;
    const double largest = *std::max_element(row, row + classes);
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) cumulative[i] = total += std::exp(row[i] - largest);
    require(!std::isnan(total), "the log-probabilities of row {} do not make a distribution", batch);
    for (int64_t sample = 0; sample < draws.shape()[1]; ++sample) {
      *draw++ =
          std::upper_bound(cumulative.begin(), cumulative.end() - 1, generator.uniform() * total) - cumulative.begin();
    }
  }
  convert_into(draws, call.output());
}

void dropout_types(Inference& node) {
  if (node.op.opset >= 10) node.set_dtype(1, DType::Bool);
}

void dropout_shapes(Inference& node) {
  expect_one_element(node, 1, "ratio");
  expect_one_element(node, 2, "training_mode");
  same_dims_as_input(node);
}

void drop_randomly(Call& call, double ratio) {
  require(ratio >= 0 && ratio < 1, "the ratio must be in [0, 1), got {}", ratio);
  const Tensor x = convert(call.input(0), DType::Float64);
  Tensor y(DType::Float64, x.shape());
  bool* mask = call.output_count() > 1 ? call.output(1).data<bool>() : nullptr;
  Generator generator(call.op);
  for (int64_t i = 0; i < x.size(); ++i) {
    const bool kept = generator.uniform() >= ratio;
    y.data<double>()[i] = x.data<double>()[i] * (kept ? 1 / (1 - ratio) : 0);
    if (mask != nullptr) mask[i] = kept;
  }
  convert_into(y, call.output());
}

void dropout(Call& call) {
  const bool is_training = call.has_input(2) && int_at(call.input(2)) != 0;
  if (is_training) return drop_randomly(call, call.has_input(1) ? double_at(call.input(1)) : 0.5);
  copy_all(call.input(0), call.output());
  if (Tensor* mask = call.optional_output(1)) fill_number(*mask, 1);
}

}  // namespace

void register_random(OpRegistry& ops) {
  ops.add("RandomUniform", random_of_shape("dtype high low seed shape", random_uniform));
  ops.add("RandomNormal", random_of_shape("dtype mean scale seed shape", random_normal));
  ops.add("RandomUniformLike", random_like(1, "dtype high low seed", random_uniform));
  ops.add("RandomNormalLike", random_like(1, "dtype mean scale seed", random_normal));
  ops.add("Bernoulli", random_like(15, "dtype seed", bernoulli));
  ops.add("Multinomial", {.since = 7,
                          .attributes = "dtype sample_size seed",
                          .types = dtype_attribute_or<DType::Int32>,
                          .shapes = multinomial_shapes,
                          .compute = multinomial,
                          .random = true});
  ops.add("Dropout", {.outputs = {1, 2},
                      .attributes = "is_test ratio",
                      .types = dropout_types,
                      .shapes = dropout_shapes,
                      .compute = dropout});
  ops.add("Dropout", {.since = 12,
                      .inputs = {1, 3},
                      .outputs = {1, 2},
                      .attributes = "seed",
                      .types = dropout_types,
                      .shapes = dropout_shapes,
                      .compute = dropout,
                      .random = true});
}

}  // namespace tenspeed
