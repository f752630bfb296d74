#pragma once

// What the operators of ai.onnx.ml share.

#include <initializer_list>
#include <span>
#include <string_view>

#include "ops/call.h"
#include "ops/inference.h"

namespace tenspeed {

/// Whichever of these list or tensor attributes the node has, as a vector that points into the operation. Throws if
/// it has several that are not empty. With none, the result is empty and its type is Undefined.
Tensor optional_list(const Operation& operation, std::initializer_list<std::string_view> names);
/// The same, but throws if there is none.
Tensor required_list(const Operation& operation, std::initializer_list<std::string_view> names);

void require_length(std::string_view name, size_t length, const Dim& expected);

void expect_numbers(const Inference& node, size_t input = 0);

/// An input of numbers, as [rows, features]. A vector is one row.
Dims sample_dims(const Inference& node, size_t input = 0);

/// In the order of TreeEnsemble's numbers.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// From the attribute "post_transform", where that is a string.
PostTransform post_transform_of(const Operation& operation);

/// Gives two classes their scores from that of the second, which is a probability or else a signed margin.
inline void spread_binary(double score, bool is_probability, std::span<double> scores) {
  scores[0] = is_probability ? 1 - score : -score;
  scores[1] = score;
}

/// The first of the highest.
int64_t best_of(std::span<const double> scores);

Tensor class_labels(const Operation& operation);
/// A classifier gives labels and float32 scores.
void classifier_types(Inference& node);

void write_label(const Tensor& labels, int64_t chosen, Tensor& output, int64_t row);
/// Transforms each row of a float64 matrix, and converts the result.
void write_scores(Tensor& scores, PostTransform transform, Tensor& output);

/// Writes a classifier's outputs. `decide(row, scores)` makes a row's scores those of the classes, in place, and
/// returns the class. The transform follows.
template <class Decide>
void classify(Call& call, Tensor& scores, Decide decide) {
  const Tensor labels = class_labels(call.op);
  const int64_t width = scores.shape()[1];
  for (int64_t row = 0; row < scores.shape()[0]; ++row) {
    write_label(labels, decide(row, scores.span<double>().subspan(row * width, width)), call.output(), row);
  }
  write_scores(scores, post_transform_of(call.op), call.output(1));
}

}  // namespace tenspeed
