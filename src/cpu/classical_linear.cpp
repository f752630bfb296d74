#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/classical.h"
#include "cpu/gemm.h"
#include "ops/dispatch.h"
#include "ops/support/classical.h"

namespace tenspeed::cpu {
namespace {

class LinearModel final : public RowModel {
 public:
  LinearModel(const Operation& op, const Kernels& kernels, Tensor labels, int64_t scores, PostTransform transform)
      : kernels_(kernels),
        labels_(std::move(labels)),
        scores_(scores),
        features_(std::ssize(op.get_floats("coefficients")) / scores),
        transform_(transform),
        weights_(DType::Float32, {packed_size(kernels, features_, scores)}),
        intercepts_(round_up(scores, kernels.panel_width)) {
    kernels.pack(op.get_floats("coefficients").data(), 1, features_, features_, scores, weights_.data<float>(),
                 features_ * kernels.panel_width);
    std::ranges::copy(op.get_floats("intercepts"), intercepts_.begin());
  }

  void predict(const Value& samples, std::span<Value> results) const override {
    const std::span<float> y = results.back().tensor().span<float>();
    score(samples.tensor().data<float>(), y);
    if (results.size() > 1) choose_labels(y, results[0].tensor());
    if (transform_ == PostTransform::Softmax) softmax(y);
    if (transform_ == PostTransform::Logistic) {
      kernels_.finish(y.data(), 0, y.data(), 0, 1, std::ssize(y), {.activation = {Activation::Kind::Sigmoid}});
    }
  }

 private:
  void multiply_rows(const float* x, int64_t rows, float* y, int64_t columns) const {
    multiply(kernels_, {.rows = rows,
                        .columns = columns,
                        .depth = features_,
                        .a = x,
                        .a_pitch = features_,
                        .b = weights_.data<float>(),
                        .panel_stride = features_ * kernels_.panel_width,
                        .c = y,
                        .c_pitch = columns,
                        .epilogue = {.bias = intercepts_.data()}});
  }

  /// Storing part of a vector costs more than a short row's sums, so few scores go through rows of whole vectors.
  void score(const float* x, std::span<float> y) const {
    constexpr int64_t kRows = 96;
    constexpr int64_t kMostColumns = 32;
    const int64_t rows = std::ssize(y) / scores_;
    const int64_t padded = round_up(scores_, kernels_.lanes);
    if (padded > kMostColumns) return multiply_rows(x, rows, y.data(), scores_);
    alignas(64) std::array<float, kRows * kMostColumns> wide;  // NOLINT(*-member-init): written before it is read
    for (int64_t first = 0; first < rows; first += kRows) {
      const int64_t count = std::min(kRows, rows - first);
      multiply_rows(x + first * features_, count, wide.data(), padded);
      for (int64_t column = 0; column < scores_; ++column) {
        for (int64_t row = 0; row < count; ++row) y[(first + row) * scores_ + column] = wide[row * padded + column];
      }
    }
  }

  /// The first of the highest, without a branch that would be mispredicted.
  int64_t best_in(const float* row) const {
    int64_t best = 0;
    float highest = row[0];
    for (int64_t i = 1; i < scores_; ++i) {
      best += (i - best) * int64_t{row[i] > highest};
      highest = std::max(highest, row[i]);
    }
    return best;
  }

  void choose_labels(std::span<const float> y, Tensor& chosen) const {
    dispatch(TypeList<int64_t, std::string>(), labels_.dtype(), [&]<class T>() {
      const T* labels = labels_.data<T>();
      const float* row = y.data();
      for (T& label : chosen.span<T>()) label = labels[best_in(std::exchange(row, row + scores_))];
    });
  }

  /// Rows are shorter than a vector, so the exponentials of all of them are taken as one run.
  void softmax(std::span<float> y) const {
    for (size_t first = 0; first < y.size(); first += scores_) {
      const std::span<float> row = y.subspan(first, scores_);
      float highest = row[0];
      for (const float score : row) highest = std::max(highest, score);
      for (float& score : row) score -= highest;
    }
    kernels_.unary(UnaryOp::Exp, y.data(), y.data(), std::ssize(y));
    for (size_t first = 0; first < y.size(); first += scores_) {
      const std::span<float> row = y.subspan(first, scores_);
      const float share = 1 / std::accumulate(row.begin(), row.end(), 0.0F);
      for (float& score : row) score *= share;
    }
  }

  const Kernels& kernels_;
  Tensor labels_;
  int64_t scores_;
  int64_t features_;
  PostTransform transform_;
  Tensor weights_;
  std::vector<float> intercepts_;
};

}  // namespace

std::unique_ptr<RowModel> make_linear_model(const Operation& operation, const Kernels& kernels) {
  const bool classifies = operation.type == "LinearClassifier";
  const Tensor labels = classifies ? class_labels(operation).clone() : Tensor();
  const int64_t scores = classifies ? labels.size() : operation.get_int("targets", 1);
  const auto weights = std::ssize(operation.get_floats("coefficients"));
  const auto intercepts = std::ssize(operation.get_floats("intercepts"));
  const PostTransform transform = post_transform_of(operation);
  if (scores <= 0 || weights == 0 || weights % scores != 0 || (intercepts != 0 && intercepts != scores)) return nullptr;
  if (classifies && labels.dtype() != DType::Int64 && labels.dtype() != DType::String) return nullptr;
  if (transform == PostTransform::Probit || transform == PostTransform::SoftmaxZero) return nullptr;
  return std::make_unique<LinearModel>(operation, kernels, labels, scores, transform);
}

}  // namespace tenspeed::cpu
