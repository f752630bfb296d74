#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

enum class Reduction : uint8_t { Mean, Sum, None };

Reduction reduction_of(const Operation& op) { return get_choice<Reduction>(op, "reduction", {"mean", "sum", "none"}); }

void loss_shapes(Inference& node) {
  expect_float(node, 0, "the scores");
  expect_least_rank(node, 0, "the scores", 2);
  expect_dtype(node, 1, "the labels", {DType::Int32, DType::Int64});
  expect_dtype(node, 2, "the weights", {node.dtype(0)});
  Dims labels = node.dims(0);
  expect_dims(node, 2, "the weights", {labels[1]});
  labels.erase(labels.begin() + 1);
  expect_dims(node, 1, "the labels", labels);
  node.set_dims(0, reduction_of(node.op) == Reduction::None ? labels : Dims());
  node.set_dims(1, node.dims(0));
}

void negative_log_likelihood(Call& call, const Tensor& log_probabilities) {
  const Shape& shape = log_probabilities.shape();
  const int64_t classes = shape[1];
  const int64_t inner = product(shape, 2, shape.size());
  Tensor losses = Tensor::zeros(DType::Float64, call.input(1).shape());
  double total_loss = 0;
  double total_weight = 0;
  for (int64_t i = 0; i < losses.size(); ++i) {
    const int64_t label = int_at(call.input(1), i);
    if (call.op.has("ignore_index") && label == call.op.get_int("ignore_index")) continue;
    require(label >= 0 && label < classes, "a label must be between 0 and {}, got {}", classes - 1, label);
    const double weight = call.has_input(2) ? double_at(call.input(2), label) : 1;
    losses.data<double>()[i] =
        -weight * double_at(log_probabilities, (i / inner * classes + label) * inner + i % inner);
    total_loss += losses.data<double>()[i];
    total_weight += weight;
  }
  const Reduction reduction = reduction_of(call.op);
  if (reduction != Reduction::None)
    losses = Tensor::scalar(total_loss / (reduction == Reduction::Mean ? total_weight : 1));
  convert_into(losses, call.output());
}

void softmax_cross_entropy(Call& call) {
  const Tensor log_probabilities = standard("LogSoftmax", {call.input(0)}, {{"axis", int64_t{1}}});
  negative_log_likelihood(call, log_probabilities);
  if (call.output_count() > 1) convert_into(log_probabilities, call.output(1));
}

}  // namespace

void register_losses(OpRegistry& ops) {
  ops.add("NegativeLogLikelihoodLoss", {.since = 12,
                                        .inputs = {2, 3},
                                        .attributes = "ignore_index reduction",
                                        .shapes = loss_shapes,
                                        .compute = [](Call& call) { negative_log_likelihood(call, call.input(0)); }});
  ops.add("SoftmaxCrossEntropyLoss", {.since = 12,
                                      .inputs = {2, 3},
                                      .outputs = {1, 2},
                                      .attributes = "ignore_index reduction",
                                      .shapes = loss_shapes,
                                      .compute = softmax_cross_entropy,
                                      .widen = true});
}

}  // namespace tenspeed
