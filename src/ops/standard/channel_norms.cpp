// Normalisations of [batch, channels, ...] with parameters for each channel.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/moments.h"

namespace tenspeed {
namespace {

template <class T>
void normalize(const T* x, T* y, int64_t count, const Moments& moments, double epsilon, double scale, double bias) {
  const double factor = scale / std::sqrt(moments.variance + epsilon);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<T>((x[i] - moments.mean) * factor + bias);
}

void batch_norm_types(Inference& node) {
  for (size_t i = 1; i < node.output_count(); ++i) node.set_dtype(i, node.dtype(3));
}

void batch_norm_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 1);
  const Dims& x = node.dims(0);
  Dims parameters{x.size() > 1 ? x[1] : 1};
  if (!node.op.get_bool("spatial", true) && x.size() > 2) parameters.append(x.begin() + 2, x.end());
  size_t input = 1;
  for (const std::string_view name : {"the scale", "the bias", "the mean", "the variance"}) {
    expect_float(node, input, name);
    expect_dims(node, input++, name, parameters);
  }
  require_same_dtype(node, node.op.opset < 15 ? 0 : 1, node.op.opset < 14 ? 4 : 2);
  require_same_dtype(node, 3, 4);
  node.set_dims(0, x);
  for (size_t i = 1; i < node.output_count(); ++i) node.set_dims(i, parameters);
}

void batch_norm(Call& call) {
  const Tensor& input = call.input(0);
  const int64_t batch = input.size() == 0 ? 0 : input.shape()[0];
  const int64_t channels = call.input(1).size();
  const int64_t area = input.size() == 0 ? 0 : input.size() / batch / channels;
  const bool trains = call.op.opset < 14 ? call.output_count() > 1 : call.op.get_bool("training_mode");
  const double epsilon = call.op.get_float("epsilon", 1e-5F);
  const double momentum = call.op.get_float("momentum", 0.9F);
  dispatch(kFloats, input.dtype(), [&]<class T>() {
    for (int64_t c = 0; c < channels; ++c) {
      const T* x = input.data<T>() + c * area;
      T* y = call.output().data<T>() + c * area;
      const Moments running{double_at(call.input(3), c), double_at(call.input(4), c)};
      const Moments used = trains ? moments_of(x, area, true, batch, channels * area) : running;
      const double scale = double_at(call.input(1), c);
      const double bias = double_at(call.input(2), c);
      for (int64_t at = 0; at < input.size(); at += channels * area) {
        normalize(x + at, y + at, area, used, epsilon, scale, bias);
      }
      const double statistics[] = {std::lerp(used.mean, running.mean, momentum),
                                   std::lerp(used.variance, running.variance, momentum), used.mean, used.variance};
      for (size_t i = 1; i < call.output_count(); ++i) {
        Tensor& output = call.output(i);
        dispatch(kFloats, output.dtype(), [&]<class U>() { output.data<U>()[c] = static_cast<U>(statistics[i - 1]); });
      }
    }
  });
}

void group_norm_shapes(Inference& node) {
  expect_same_floats(node);
  expect_least_rank(node, 0, "the input", 2);
  Dim parameters = node.dims(0)[1];
  if (node.op.is("GroupNormalization")) {
    divide_evenly(parameters, node.op.get_int("num_groups"), "for num_groups, the channels");
    if (node.op.opset < 21) parameters = node.op.get_int("num_groups");
  }
  expect_dims(node, 1, "the scale", {parameters});
  expect_dims(node, 2, "the bias", {parameters});
  node.set_dims(0, node.dims(0));
}

/// Instance normalisation is the case of a group for each channel.
void group_norm(Call& call) {
  const Tensor& input = call.input(0);
  const int64_t parameters = call.input(1).size();
  const int64_t sample_size = input.size() / input.shape()[0];
  const int64_t group_size = sample_size / call.op.get_int("num_groups", input.shape()[1]);
  const int64_t run = sample_size / parameters;
  const double epsilon = call.op.get_float("epsilon", 1e-5F);
  dispatch(kFloats, input.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    for (int64_t group = 0; group < input.size(); group += group_size) {
      const Moments moments = moments_of(x + group, group_size);
      for (int64_t at = group; at < group + group_size; at += run) {
        const int64_t parameter = at / run % parameters;
        normalize(x + at, call.output().data<T>() + at, run, moments, epsilon, call.input(1).data<T>()[parameter],
                  call.input(2).data<T>()[parameter]);
      }
    }
  });
}

void lrn_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 2);
  require(node.op.get_int("size") > 0, "size must be positive, got {}", node.op.get_int("size"));
  node.set_dims(0, node.dims(0));
}

void lrn(Call& call) {
  const Tensor& input = call.input(0);
  const int64_t channels = input.shape()[1];
  const int64_t area = product(input.shape(), 2, input.rank());
  const int64_t size = call.op.get_int("size");
  const double alpha = call.op.get_float("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = call.op.get_float("beta", 0.75F);
  const double bias = call.op.get_float("bias", 1);
  dispatch(kFloats, input.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    T* y = call.output().data<T>();
    for (int64_t plane = 0; plane * area < input.size(); ++plane) {
      const int64_t before = std::min((size - 1) / 2, plane % channels);
      const int64_t after = std::min(size / 2, channels - 1 - plane % channels);
      for (int64_t at = plane * area; at < (plane + 1) * area; ++at) {
        double squares = 0;
        for (int64_t c = -before; c <= after; ++c) squares += static_cast<double>(x[at + c * area]) * x[at + c * area];
        y[at] = static_cast<T>(x[at] / std::pow(bias + alpha * squares, beta));
      }
    }
  });
}

}  // namespace

void register_channel_norms(OpRegistry& ops) {
  ops.add("BatchNormalization", {.inputs = {5},
                                 .outputs = {1, 5},
                                 .attributes = "consumed_inputs epsilon is_test momentum spatial training_mode",
                                 .types = batch_norm_types,
                                 .shapes = batch_norm_shapes,
                                 .compute = batch_norm,
                                 .widen = true});
  ops.add("InstanceNormalization", {.inputs = {3},
                                    .attributes = "consumed_inputs epsilon",
                                    .shapes = group_norm_shapes,
                                    .compute = group_norm,
                                    .widen = true});
  ops.add("GroupNormalization", {.since = 18,
                                 .inputs = {3},
                                 .attributes = "epsilon num_groups stash_type",
                                 .shapes = group_norm_shapes,
                                 .compute = group_norm,
                                 .widen = true});
  ops.add("LRN", {.attributes = "alpha beta bias size", .shapes = lrn_shapes, .compute = lrn, .widen = true});
}

}  // namespace tenspeed
