#include "ops/support/classical.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/convert.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

template <class T>
Tensor as_vector(std::span<const T> list) {
  return Tensor::borrow(kDTypeOf<T>, {std::ssize(list)}, list.data());
}

Tensor list_attribute(const Operation& operation, std::string_view name) {
  const Attribute& attribute = *operation.find(name);
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return tensor->reshaped({tensor->size()});
  if (std::holds_alternative<std::vector<float>>(attribute)) return as_vector(operation.get_floats(name));
  if (std::holds_alternative<std::vector<int64_t>>(attribute)) return as_vector(operation.get_ints(name));
  return as_vector(operation.get_strings(name));
}

/// With `skips_zeros`, a score of zero stays zero.
void softmax(std::span<double> scores, bool skips_zeros) {
  const auto is_skipped = [&](double score) { return skips_zeros && std::abs(score) <= 1e-7; };
  double largest = std::numeric_limits<double>::lowest();
  for (const double score : scores) largest = is_skipped(score) ? largest : std::max(largest, score);
  double sum = 0;
  for (double& score : scores) sum += score = is_skipped(score) ? 0 : std::exp(score - largest);
  for (double& score : scores) score /= sum != 0 ? sum : 1;
}

/// The normal distribution's quantile. The logarithm of its tail is concave, so Newton's method converges on that.
double probit(double p) {
  if (p == 0 || p == 1) return (p - 0.5) * std::numeric_limits<double>::infinity();
  const double tail = std::min(p, 1 - p);
  double x = std::sqrt(-2 * std::log(tail));
  for (int i = 0; i < 6; ++i) {
    const double beyond = std::erfc(x / std::numbers::sqrt2) / 2;
    x += std::log(beyond / tail) * beyond * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
  }
  return p < 0.5 ? -x : x;
}

void apply(PostTransform transform, std::span<double> scores) {
  if (transform == PostTransform::Logistic) {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
  } else if (transform == PostTransform::Probit) {
    for (double& score : scores) score = probit(score);
  } else if (transform != PostTransform::None) {
    softmax(scores, transform == PostTransform::SoftmaxZero);
  }
}

}  // namespace

Tensor optional_list(const Operation& operation, std::initializer_list<std::string_view> names) {
  Tensor found;
  for (const std::string_view name : names) {
    if (!operation.has(name)) continue;
    Tensor list = list_attribute(operation, name);
    if (list.size() > 0 && found.size() > 0) {
      fail(ErrorCode::InvalidArgument, "only one of {} may be given", join(names, ", "));
    }
    if (found.size() == 0) found = std::move(list);
  }
  return found;
}

Tensor required_list(const Operation& operation, std::initializer_list<std::string_view> names) {
  Tensor list = optional_list(operation, names);
  if (list.dtype() == DType::Undefined) fail(ErrorCode::InvalidArgument, "{} must be given", join(names, " or "));
  return list;
}

void require_length(std::string_view name, size_t length, const Dim& expected) {
  require(!differ(static_cast<int64_t>(length), expected), "{} must have {} elements, got {}", name, expected, length);
}

void expect_numbers(const Inference& node, size_t input) {
  using enum DType;
  expect_dtype(node, input, "the input", {Float32, Float64, Float16, Int64, Int32});
}

Dims sample_dims(const Inference& node, size_t input) {
  expect_numbers(node, input);
  const Dims& x = node.dims(input);
  require(x.size() == 1 || x.size() == 2, "the input must have rank 1 or 2, got {}", x);
  return x.size() == 2 ? x : Dims{1, x[0]};
}

PostTransform post_transform_of(const Operation& operation) {
  return get_choice<PostTransform>(operation, "post_transform",
                                   {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

int64_t best_of(std::span<const double> scores) { return std::ranges::max_element(scores) - scores.begin(); }

Tensor class_labels(const Operation& operation) {
  Tensor labels = required_list(operation, {"classlabels_ints", "classlabels_int64s", "classlabels_strings"});
  require(labels.size() > 0, "there must be at least one class label");
  return labels;
}

void classifier_types(Inference& node) {
  node.set_dtype(0, class_labels(node.op).dtype());
  node.set_dtype(1, DType::Float32);
}

void write_label(const Tensor& labels, int64_t chosen, Tensor& output, int64_t row) {
  if (labels.dtype() != DType::Int64) return copy_run(labels, chosen, output, row, 1);
  output.data<int64_t>()[row] = labels.data<int64_t>()[chosen];
}

void write_scores(Tensor& scores, PostTransform transform, Tensor& output) {
  const int64_t width = scores.shape()[1];
  for (int64_t first = 0; first < scores.size() && transform != PostTransform::None; first += width) {
    apply(transform, scores.span<double>().subspan(first, width));
  }
  convert_into(scores, output);
}

}  // namespace tenspeed
