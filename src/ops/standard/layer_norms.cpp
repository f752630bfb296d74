// Normalisations over chosen axes.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/moments.h"

namespace tenspeed {
namespace {

bool is_centred(const Operation& op) { return op.is("LayerNormalization"); }

void layer_norm_types(Inference& node) {
  if (!is_centred(node.op)) node.set_dtype(0, node.dtype(1));
  for (size_t i = 1; i < node.output_count(); ++i) node.set_dtype(i, node.op.get_dtype("stash_type", DType::Float32));
}

void layer_norm_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_float(node, 1, "the scale");
  if (is_centred(node.op)) require_same_dtype(node);
  Dims dims = node.dims(0);
  expect_broadcasts_to(node, 1, "the scale", dims);
  expect_broadcasts_to(node, 2, "the bias", dims);
  node.set_dims(0, dims);
  std::fill(dims.begin() + resolve_axis(node.op.get_int("axis", -1), node.rank(0)), dims.end(), 1);
  for (size_t i = 1; i < node.output_count(); ++i) node.set_dims(i, dims);
}

/// The inverse deviation is the last of the statistics, and the mean comes before it where there is one.
void store_statistics(Call& call, int64_t row, double mean, double inverse_deviation) {
  for (size_t i = 1; i < call.output_count(); ++i) {
    const double value = i == 1 && is_centred(call.op) ? mean : inverse_deviation;
    Tensor& output = call.output(i);
    dispatch(kFloats, output.dtype(), [&]<class T>() { output.data<T>()[row] = static_cast<T>(value); });
  }
}

template <class In, class Out>
void normalize_rows(Call& call) {
  static constexpr Out kNoBias = 0;
  const Shape& shape = call.input(0).shape();
  const size_t axis = resolve_axis(call.op.get_int("axis", -1), call.input(0).rank());
  const int64_t row_size = product(shape, axis, shape.size());
  const double epsilon = call.op.get_float("epsilon", 1e-5F);
  const bool centred = is_centred(call.op);
  const auto strides_of = [&](size_t i) {
    const Shape own = call.has_input(i) ? call.input(i).shape() : Shape();
    return broadcast_strides(own, dense_strides(own), shape);
  };
  const Strides scale_strides = strides_of(1);
  const Strides bias_strides = strides_of(2);
  const In* x = call.input(0).data<In>();
  Out* y = call.output().data<Out>();
  Shape line(shape.size() - 1, 0);
  for (int64_t row = 0; row < product(shape, 0, axis); ++row) {
    const Moments moments = moments_of(x, row_size, centred);
    const double inverse_deviation = 1 / std::sqrt(moments.variance + epsilon);
    store_statistics(call, row, moments.mean, inverse_deviation);
    for (int64_t done = 0; done < row_size; done += shape.back(), next_index(line, shape)) {
      const Out* scale = call.input(1).data<Out>() + offset_of(line, scale_strides);
      const Out* bias = call.has_input(2) ? call.input(2).data<Out>() + offset_of(line, bias_strides) : &kNoBias;
      for (int64_t i = 0; i < shape.back(); ++i) {
        const double normalized = (*x++ - moments.mean) * inverse_deviation;
        *y++ = static_cast<Out>(normalized * scale[i * scale_strides.back()] + bias[i * bias_strides.back()]);
      }
    }
  }
}

void layer_norm(Call& call) {
  dispatch(kFloats, call.input(0).dtype(), [&]<class In>() {
    dispatch(kFloats, call.output().dtype(), [&]<class Out>() { normalize_rows<In, Out>(call); });
  });
}

/// The input's dims, with 1 for each axis that MeanVarianceNormalization averages over.
Dims statistics_dims(const Operation& op, Dims dims) {
  static constexpr int64_t kAllButChannels[] = {0, 2, 3};
  const std::span<const int64_t> axes = op.has("axes") ? op.get_ints("axes") : kAllButChannels;
  if (axes.empty()) std::ranges::fill(dims, 1);
  for (const int64_t axis : axes) dims[resolve_axis(axis, std::ssize(dims))] = 1;
  return dims;
}

void mean_variance_norm_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  statistics_dims(node.op, node.dims(0));
  node.set_dims(0, node.dims(0));
}

void mean_variance_norm(Call& call) {
  const Tensor input = convert(call.input(0), DType::Float64);
  const Shape& shape = input.shape();
  const Shape kept = to_shape(statistics_dims(call.op, to_dims(shape))).value_or(shape);
  const Strides strides = broadcast_strides(kept, dense_strides(kept), shape);
  std::vector<Moments> sums(element_count(kept));
  const double count = static_cast<double>(input.size()) / static_cast<double>(sums.size());
  const double epsilon = call.op.get_float("epsilon", 1e-9F);
  const auto for_each_element = [&](const auto& visit) {
    Shape index(shape.size(), 0);
    for (const double x : input.span<double>()) {
      visit(x, sums[offset_of(index, strides)]);
      next_index(index, shape);
    }
  };
  for_each_element([](double x, Moments& sum) { sum.mean += x; });
  for_each_element([&](double x, Moments& sum) { sum.variance += std::pow(x - sum.mean / count, 2); });
  Tensor result(DType::Float64, shape);
  double* y = result.data<double>();
  for_each_element([&](double x, const Moments& sum) {
    *y++ = (x - sum.mean / count) / (std::sqrt(sum.variance / count) + epsilon);
  });
  convert_into(result, call.output());
}

}  // namespace

void register_layer_norms(OpRegistry& ops) {
  Schema schema{.inputs = {2, 3},
                .outputs = {1, 3},
                .attributes = "axis epsilon stash_type",
                .types = layer_norm_types,
                .shapes = layer_norm_shapes,
                .compute = layer_norm,
                .widen = true};
  // ONNX Runtime's optimiser puts these two in the standard domain at any opset.
  ops.add("LayerNormalization", schema);
  schema.inputs = {2};
  schema.outputs = {1, 2};
  ops.add("SimplifiedLayerNormalization", schema);
  schema.since = 23;
  schema.outputs = {1};
  ops.add("RMSNormalization", schema);
  ops.add(
      "MeanVarianceNormalization",
      {.since = 9, .attributes = "axes epsilon", .shapes = mean_variance_norm_shapes, .compute = mean_variance_norm});
}

}  // namespace tenspeed
