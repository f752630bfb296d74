#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

Shape any_image(ModelBuilder& m) {
  return {m.between(1, 2), m.one_of({1, 3, 16, 37, 80}), m.between(4, 20), m.between(4, 20)};
}

Edge* image_in_either_layout(ModelBuilder& m, const Shape& shape) {
  if (m.coin()) return strided_input(m, shape);
  return m.op("Transpose", {m.input({shape[0], shape[2], shape[3], shape[1]})}, {{"perm", Ints{0, 3, 1, 2}}});
}

void add_softmax(ModelBuilder& m) {
  Shape shape = any_image(m);
  if (m.coin()) shape = {m.between(1, 40), m.one_of({1, 7, 64, 3000})};
  Edge* x = m.op("Mul", {strided_input(m, shape), m.scalar(m.coin() ? 1 : 30)});
  m.output(m.op(m.coin() ? "Softmax" : "LogSoftmax", {x}, {{"axis", m.between(-2, 1)}}));
}

TEST(Softmax, AlongAnyAxis) { expect_like_plain("softmax", 40, add_softmax); }
TEST(Softmax, FlattenedAsBeforeOpset13) { expect_like_plain("softmax", 16, add_softmax, 11); }

TEST(LayerNorm, WithAnyParameters) {
  const auto build = [](ModelBuilder& m) {
    const int64_t columns = m.one_of({1, 5, 32, 100, 2100});
    Edge* x = strided_input(m, {m.between(1, 3), m.between(1, 12), columns});
    // Values that are large and close together lose everything in a one-pass variance.
    if (m.coin()) x = m.op("Add", {x, m.scalar(4000)});
    std::vector<Edge*> operands{x, m.constant(m.between(0, 5) == 0 ? Shape{1} : Shape{columns})};
    const bool is_rms = m.between(0, 2) == 0;
    if (!is_rms && m.coin()) operands.push_back(m.input({columns}));
    m.output(m.op(is_rms ? "RMSNormalization" : "LayerNormalization", operands, {{"epsilon", 1e-3F}}));
  };
  expect_like_plain("layer_norm", 40, build, 23);
}

TEST(ChannelNorm, OfEveryKindInEitherLayout) {
  expect_like_plain("channel_norm", 48, [](ModelBuilder& m) {
    const int64_t groups = m.between(1, 3);
    Shape shape = any_image(m);
    shape[1] *= groups;
    const Shape channels{shape[1]};
    Edge* x = m.op("Add", {image_in_either_layout(m, shape), m.constant({shape[1], 1, 1}, 3)});
    std::vector<Edge*> operands{x, m.constant(channels), m.input(channels)};
    const int64_t kind = m.between(0, 2);
    if (kind == 0) operands.insert(operands.end(), {m.constant(channels), m.op("Abs", {m.constant(channels)})});
    if (kind == 0) m.output(m.op("Neg", {m.op("BatchNormalization", operands)}));
    if (kind == 1) m.output(m.op("InstanceNormalization", operands));
    if (kind == 2) m.output(m.op("GroupNormalization", operands, {{"num_groups", groups}}));
  });
}

TEST(Pool, AnyWindow) {
  expect_like_plain("pool", 80, [](ModelBuilder& m) {
    Shape shape = any_image(m);
    if (m.between(0, 3) == 0) shape.pop_back();
    if (m.between(0, 3) == 0) shape.insert(shape.begin() + 2, m.between(4, 6));
    const size_t axes = shape.size() - 2;
    Ints kernel(axes);
    Ints strides(axes);
    Ints dilations(axes, 1);
    Ints pads(2 * axes);
    for (size_t axis = 0; axis < axes; ++axis) {
      kernel[axis] = m.between(1, 4);
      strides[axis] = m.between(1, 3);
      if (kernel[axis] == 2) dilations[axis] = m.between(1, 3);
      pads[axis] = m.between(0, kernel[axis] - 1);
      pads[axes + axis] = m.between(0, kernel[axis] - 1);
    }
    Attributes attributes{{"kernel_shape", kernel},
                          {"strides", strides},
                          {"dilations", dilations},
                          {"pads", pads},
                          {"ceil_mode", m.between(0, 1)}};
    Edge* x = strided_input(m, shape);
    if (m.between(0, 5) == 0) x = m.op("Sqrt", {m.op("Add", {x, m.scalar(2)})});  // a few NaN
    const bool is_max = m.coin();
    if (!is_max) attributes.emplace_back("count_include_pad", m.between(0, 1));
    m.output(m.op(is_max ? "MaxPool" : "AveragePool", {x}, attributes));
  });
}

TEST(Reduce, AnyAxesAndLayout) {
  expect_like_plain("reduce", 100, [](ModelBuilder& m) {
    const Shape shape = any_image(m);
    Edge* x =
        m.coin() ? strided_input(m, shape)
                 : m.op("Transpose", {m.input({shape[0], shape[2], shape[3], shape[1]})}, {{"perm", Ints{0, 3, 1, 2}}});
    const Ints axes[] = {{-1}, {1}, {2, 3}, {3, 2}, {0, 1}, {1, 3}, {2}, {0, 1, 2, 3}};
    const int64_t kind = m.between(0, 4);
    const char* const types[] = {"GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax"};
    m.output(kind < 2 ? m.op(types[kind], {x})
                      : m.op(types[kind], {x, m.ints(axes[m.between(0, 7)])}, {{"keepdims", m.between(0, 1)}}));
  });
}

TEST(GridSample, InsideAndFarOutside) {
  expect_like_plain("grid_sample", 32, [](ModelBuilder& m) {
    const Shape shape = any_image(m);
    Tensor grid = m.random({shape[0], m.between(2, 30), m.between(2, 30), 2});
    std::ranges::copy(std::array{-1.0F, 1.0F, 1e30F, 0.0F, -INFINITY, 0.5F, NAN}, grid.data<float>());
    const Attributes attributes{{"align_corners", m.between(0, 1)},
                                {"padding_mode", std::string(m.coin() ? "zeros" : "border")}};
    m.output(m.op("GridSample", {strided_input(m, shape), m.input(grid)}, attributes));
  });
}

TEST(Resize, AnyModeAndSize) {
  expect_like_plain("resize", 40, [](ModelBuilder& m) {
    const Shape shape = any_image(m);
    const std::string modes[] = {"nearest", "linear", "cubic"};
    const std::string mappings[] = {"half_pixel", "asymmetric", "align_corners"};
    Edge* sizes = m.ints({shape[0], shape[1] + m.between(0, 7) / 7, m.between(1, 30), m.between(1, 30)});
    m.output(m.op("Resize", {strided_input(m, shape), nullptr, nullptr, sizes},
                  {{"mode", modes[m.between(0, 2)]}, {"coordinate_transformation_mode", mappings[m.between(0, 2)]}}));
  });
}

}  // namespace
}  // namespace tenspeed::testing
