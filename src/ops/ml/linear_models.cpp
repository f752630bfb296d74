// Linear models and support vector machines.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "ops/registry.h"
#include "ops/support/classical.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

int64_t rows_of(const Tensor& samples) { return samples.rank() == 2 ? samples.shape()[0] : 1; }

/// These models have too few columns to fill a matrix product's registers, so the features fill them.
float dot_in_lanes(const float* a, const float* b, int64_t length) {
  constexpr int64_t kLanes = 4;
  std::array<float, kLanes> sums{};
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + length, b + i, (sums[0] + sums[2]) + (sums[1] + sums[3]));
}

/// `samples @ weights' + offsets` in the first `count` of `width` columns, as float64. A single offset serves all.
Tensor affine(const Tensor& samples, std::span<const float> weights, std::span<const float> offsets, int64_t count,
              int64_t width) {
  const Tensor x = convert(samples, DType::Float32);
  const int64_t rows = rows_of(x);
  const int64_t features = x.shape().back();
  Tensor y = Tensor::zeros(DType::Float64, {rows, width});
  const float* sample = x.data<float>();
  double* scores = y.data<double>();
  for (int64_t row = 0; row < rows; ++row, sample += features, scores += width) {
    for (int64_t i = 0; i < count; ++i) {
      const float offset = offsets.empty() ? 0 : offsets[offsets.size() > 1 ? i : 0];
      scores[i] = offset + dot_in_lanes(sample, weights.data() + i * features, features);
    }
  }
  return y;
}

void require_floats(const Operation& op, std::string_view name, const Dim& length) {
  require_length(name, op.get_floats(name).size(), length);
}

/// Checks a linear model of `count` scores, and gives its rows.
Dim linear_rows(const Inference& node, int64_t count) {
  const Dims x = sample_dims(node);
  require_floats(node.op, "coefficients", x[1] * count);
  if (!node.op.get_floats("intercepts").empty()) require_floats(node.op, "intercepts", count);
  return x[0];
}

void linear_regressor_shapes(Inference& node) {
  const int64_t targets = node.op.get_int("targets", 1);
  require(targets > 0, "targets must be positive, got {}", targets);
  node.set_dims(0, {linear_rows(node, targets), targets});
}

void linear_regressor(Call& call) {
  const int64_t targets = call.output().shape()[1];
  Tensor y =
      affine(call.input(0), call.op.get_floats("coefficients"), call.op.get_floats("intercepts"), targets, targets);
  write_scores(y, post_transform_of(call.op), call.output());
}

/// Two classes may share one score.
int64_t score_count(const Operation& op, int64_t classes) {
  return classes == 2 && op.get_floats("intercepts").size() == 1 ? 1 : classes;
}

void linear_classifier_shapes(Inference& node) {
  const int64_t classes = class_labels(node.op).size();
  const Dim rows = linear_rows(node, score_count(node.op, classes));
  node.set_dims(0, {rows});
  node.set_dims(1, {rows, classes});
}

void linear_classifier(Call& call) {
  const int64_t classes = call.output(1).shape()[1];
  const int64_t count = score_count(call.op, classes);
  const bool is_untransformed = post_transform_of(call.op) == PostTransform::None;
  Tensor scores =
      affine(call.input(0), call.op.get_floats("coefficients"), call.op.get_floats("intercepts"), count, classes);
  classify(call, scores, [&](int64_t /*row*/, std::span<double> row) -> int64_t {
    if (count == classes) return best_of(row);
    spread_binary(row[0], is_untransformed, row);
    return row[1] > 0 ? 1 : 0;
  });
}

/// The kernel function of a sample with each support vector.
class SupportVectors {
 public:
  SupportVectors(const Operation& op, const Tensor& samples, int64_t count)
      : kind_(get_choice<Kind>(op, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        vectors_(op.get_floats("support_vectors")),
        samples_(convert(samples, DType::Float32)),
        values_(count) {
    const std::span<const float> parameters = op.get_floats("kernel_params");
    if (parameters.empty()) return;
    require_floats(op, "kernel_params", 3);
    gamma_ = parameters[0];
    offset_ = parameters[1];
    degree_ = parameters[2];
  }

  std::span<const double> compare_with(int64_t row) {
    const int64_t features = samples_.shape().back();
    const float* x = samples_.data<float>() + row * features;
    const float* vector = vectors_.data();
    for (double& value : values_) {
      double sum = 0;
      for (int64_t i = 0; i < features; ++i, ++vector) {
        const double other = *vector;
        sum += kind_ == Kind::Rbf ? (x[i] - other) * (x[i] - other) : x[i] * other;
      }
      value = finish(sum);
    }
    return values_;
  }

 private:
  enum class Kind : uint8_t { Linear, Polynomial, Rbf, Sigmoid };

  double finish(double sum) const {
    if (kind_ == Kind::Polynomial) return std::pow(gamma_ * sum + offset_, degree_);
    if (kind_ == Kind::Sigmoid) return std::tanh(gamma_ * sum + offset_);
    return kind_ == Kind::Rbf ? std::exp(-gamma_ * sum) : sum;
  }

  Kind kind_;
  std::span<const float> vectors_;
  Tensor samples_;
  std::vector<double> values_;
  double gamma_ = 0;
  double offset_ = 0;
  double degree_ = 0;
};

double dot(std::span<const double> values, const float* weights) {
  return std::inner_product(values.begin(), values.end(), weights, 0.0);
}

void svm_regressor_shapes(Inference& node) {
  const Dims x = sample_dims(node);
  const int64_t vectors = node.op.get_int("n_supports", 0);
  require(vectors >= 0, "n_supports must not be negative, got {}", vectors);
  require_floats(node.op, "coefficients", vectors > 0 ? vectors : x[1]);
  if (vectors > 0) require_floats(node.op, "support_vectors", x[1] * vectors);
  require_floats(node.op, "rho", 1);
  node.set_dims(0, {x[0], 1});
}

void svm_regressor(Call& call) {
  const std::span<const float> coefficients = call.op.get_floats("coefficients");
  const std::span<const float> rho = call.op.get_floats("rho");
  Tensor y;
  if (const int64_t count = call.op.get_int("n_supports", 0); count > 0) {
    SupportVectors vectors(call.op, call.input(0), count);
    y = Tensor(DType::Float64, call.output().shape());
    for (int64_t row = 0; row < y.size(); ++row) {
      y.data<double>()[row] = dot(vectors.compare_with(row), coefficients.data()) + rho[0];
    }
  } else {
    y = affine(call.input(0), coefficients, rho, 1, 1);
  }
  if (call.op.get_bool("one_class")) {
    for (double& score : y.span<double>()) score = score > 0 ? 1 : -1;
  }
  write_scores(y, post_transform_of(call.op), call.output());
}

/// Where each class's support vectors start, and then their number.
Shape vector_starts(const Operation& op) {
  Shape starts{0};
  for (const int64_t count : op.get_ints("vectors_per_class")) {
    require(count >= 0, "vectors_per_class must not be negative, got {}", count);
    starts.push_back(checked_add(starts.back(), count));
  }
  return starts;
}

void svm_classifier_shapes(Inference& node) {
  const Dims x = sample_dims(node);
  const int64_t classes = class_labels(node.op).size();
  const int64_t vectors = vector_starts(node.op).back();
  node.set_dims(0, {x[0]});
  node.set_dims(1, {x[0], classes});
  if (vectors == 0) {
    require_floats(node.op, "coefficients", x[1] * classes);
    require(!node.op.get_floats("rho").empty(), "rho must be given");
    return;
  }
  require(classes > 1, "there must be at least two classes");
  const int64_t pairs = checked_multiply(classes, classes - 1) / 2;
  require_length("vectors_per_class", node.op.get_ints("vectors_per_class").size(), classes);
  require_floats(node.op, "support_vectors", x[1] * vectors);
  require_floats(node.op, "coefficients", Dim(classes - 1) * vectors);
  require_floats(node.op, "rho", pairs);
  const bool has_probabilities = !node.op.get_floats("prob_a").empty();
  for (const std::string_view name : {"prob_a", "prob_b"}) require_floats(node.op, name, has_probabilities ? pairs : 0);
  if (!has_probabilities && classes > 2) node.set_dims(1, {x[0], pairs});
}

/// Class probabilities from `beats[i * n + j]`, the chance of class i against class j: the second method of Wu, Lin and
/// Weng (2004), which minimises p'Qp. It stops as early as LIBSVM does, since the results show where.
void couple_pairs(std::span<const double> beats, std::span<double> p) {
  const size_t n = p.size();
  std::vector<double> q(n * n);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < n; ++j) {
      if (i == j) continue;
      q[i * n + j] = -beats[i * n + j] * beats[j * n + i];
      q[i * n + i] += beats[j * n + i] * beats[j * n + i];
    }
  }
  std::vector<double> gradient(n);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), gradient.begin(), 0.0); };
  std::ranges::fill(p, 1 / static_cast<double>(n));
  for (size_t i = 0; i < n; ++i) gradient[i] = std::inner_product(p.begin(), p.end(), &q[i * n], 0.0);
  for (int sweep = 0; sweep < 100; ++sweep) {
    const double level = objective();
    const auto is_level = [&](double slope) { return std::abs(slope - level) < 0.005 / static_cast<double>(n); };
    if (std::ranges::all_of(gradient, is_level)) return;
    for (size_t i = 0; i < n; ++i) {
      const double step = (objective() - gradient[i]) / q[i * n + i];
      p[i] += step;
      for (size_t j = 0; j < n; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q[i * n + j]) / (1 + step);
      }
    }
  }
}

/// Each pair of classes has a machine, and a vote.
void classify_by_pairs(Call& call, const Shape& starts) {
  const size_t classes = starts.size() - 1;
  const float* coefficients = call.op.get_floats("coefficients").data();
  const std::span<const float> rho = call.op.get_floats("rho");
  const std::span<const float> slopes = call.op.get_floats("prob_a");
  const std::span<const float> offsets = call.op.get_floats("prob_b");
  SupportVectors vectors(call.op, call.input(0), starts.back());
  std::vector<double> votes;
  std::vector<double> beats(slopes.empty() ? 0 : classes * classes);
  Tensor scores(DType::Float64, call.output(1).shape());
  classify(call, scores, [&](int64_t sample, std::span<double> row) {
    const std::span<const double> values = vectors.compare_with(sample);
    // A class's vectors have a row of coefficients for each other class.
    const auto share = [&](size_t own, size_t other) {
      return dot(values.subspan(starts[own], starts[own + 1] - starts[own]),
                 coefficients + (other > own ? other - 1 : other) * starts.back() + starts[own]);
    };
    votes.assign(classes, 0);
    for (size_t i = 0, pair = 0; i < classes; ++i) {
      for (size_t j = i + 1; j < classes; ++j, ++pair) {
        const double margin = share(i, j) + share(j, i) + rho[pair];
        ++votes[margin > 0 ? i : j];
        if (slopes.empty()) {
          row[pair] = margin;
          continue;
        }
        beats[i * classes + j] = std::clamp(1 / (1 + std::exp(margin * slopes[pair] + offsets[pair])), 1e-7, 1 - 1e-7);
        beats[j * classes + i] = 1 - beats[i * classes + j];
      }
    }
    if (!slopes.empty()) {
      couple_pairs(beats, row);
    } else if (classes == 2) {
      spread_binary(row[0], false, row);
    }
    return best_of(votes);
  });
}

void svm_classifier(Call& call) {
  const Shape starts = vector_starts(call.op);
  if (starts.back() > 0) return classify_by_pairs(call, starts);
  const int64_t classes = call.output(1).shape()[1];
  Tensor scores =
      affine(call.input(0), call.op.get_floats("coefficients"), call.op.get_floats("rho").first(1), classes, classes);
  classify(call, scores, [](int64_t /*row*/, std::span<double> row) { return best_of(row); });
}

}  // namespace

void register_linear_models(OpRegistry& ops) {
  ops.add("LinearRegressor", {.domain = kMlDomain,
                              .attributes = "coefficients intercepts post_transform targets",
                              .types = outputs_are<DType::Float32>,
                              .shapes = linear_regressor_shapes,
                              .compute = linear_regressor});
  ops.add("LinearClassifier",
          {.domain = kMlDomain,
           .outputs = {2},
           .attributes = "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
           .types = classifier_types,
           .shapes = linear_classifier_shapes,
           .compute = linear_classifier});
  ops.add(
      "SVMRegressor",
      {.domain = kMlDomain,
       .attributes = "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
       .types = outputs_are<DType::Float32>,
       .shapes = svm_regressor_shapes,
       .compute = svm_regressor});
  ops.add("SVMClassifier", {.domain = kMlDomain,
                            .outputs = {2},
                            .attributes = "classlabels_ints classlabels_strings coefficients kernel_params kernel_type "
                                          "post_transform prob_a prob_b rho support_vectors vectors_per_class",
                            .types = classifier_types,
                            .shapes = svm_classifier_shapes,
                            .compute = svm_classifier});
}

}  // namespace tenspeed
