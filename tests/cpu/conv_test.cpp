#include <gtest/gtest.h>

#include <cmath>

#include "core/strided.h"
#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

struct ConvCase {
  int64_t inputs;  // of one group, like the outputs
  int64_t outputs;
  Ints kernel;
  int64_t groups = 1;
  int64_t most_stride = 1;
  int64_t most_dilation = 1;
  int64_t most_extra = 12;  // how much larger than the kernel the map may be
  bool constant_weights = true;
  int64_t least_stride = 1;
};

/// The convolution with random padding and epilogue, perhaps written straight into a concatenation.
void add_conv(ModelBuilder& model, const ConvCase& c) {
  const size_t axes = c.kernel.size();
  Ints strides(axes);
  Ints dilations(axes);
  Ints pads(2 * axes);
  Shape input{model.between(1, 2), c.inputs * c.groups};
  Shape output{input[0], c.outputs * c.groups};
  Shape weights{c.outputs * c.groups, c.inputs};
  for (size_t axis = 0; axis < axes; ++axis) {
    strides[axis] = model.between(c.least_stride, c.most_stride);
    dilations[axis] = model.between(1, c.most_dilation);
    const int64_t reach = (c.kernel[axis] - 1) * dilations[axis] + 1;
    pads[axis] = model.between(0, reach / 2 + model.between(0, 3) / 3);
    pads[axes + axis] = model.between(0, reach / 2);
    const int64_t padding = pads[axis] + pads[axes + axis];
    input.push_back(std::max<int64_t>(reach - padding, 1) + model.between(0, c.most_extra));
    output.push_back((input.back() + padding - reach) / strides[axis] + 1);
    weights.push_back(c.kernel[axis]);
  }
  const Tensor filter = model.random(weights, 1 / std::sqrt(static_cast<float>(product(weights, 1, weights.size()))));
  std::vector<Edge*> operands{model.coin() ? model.input(model.random(input), true) : strided_input(model, input),
                              c.constant_weights ? model.constant(filter) : model.input(filter)};
  if (model.coin()) operands.push_back(model.constant({weights[0]}));
  Edge* y =
      model.op("Conv", operands, {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"group", c.groups}});
  const int64_t residual = model.between(0, 4);
  Shape residual_shape = output;
  // A residual that broadcasts sends the fused node to its body.
  if (model.between(0, 4) == 0) residual_shape.back() = 1;
  if (residual == 0) y = model.op("Add", {y, strided_input(model, residual_shape)});
  y = any_activation(model, y);
  if (residual == 1) y = model.op("Add", {strided_input(model, residual_shape), y});
  if (model.coin()) y = model.op("Concat", {model.op("Neg", {y}), y}, {{"axis", int64_t{1}}});
  model.output(y);
}

TEST(Conv, Pointwise) {
  expect_like_plain("conv_pointwise", 40, [](ModelBuilder& m) {
    add_conv(m, {.inputs = m.one_of({1, 5, 16, 67, 900}),
                 .outputs = m.between(1, 150),
                 .kernel = {1, 1},
                 .most_stride = m.between(1, 2),
                 .most_extra = 8});
  });
}

TEST(Conv, AnyWindowInOneToThreeDimensions) {
  expect_like_plain("conv_indirect", 60, [](ModelBuilder& m) {
    Ints kernel(m.between(1, 3));
    for (int64_t& size : kernel) size = m.between(1, 4);
    add_conv(m, {m.between(1, 20), m.between(1, 40), kernel, 1, 3, 2, kernel.size() == 3 ? 3 : 10});
  });
}

TEST(Conv, DeeperThanOneCacheBlock) {
  expect_like_plain("conv_indirect", 8, [](ModelBuilder& m) {
    add_conv(m, {.inputs = m.one_of({150, 833}), .outputs = m.between(10, 70), .kernel = {3, 2}, .most_extra = 4});
  });
}

TEST(Conv, ThroughPixelsThatThePlannerSpacesOut) {
  expect_like_plain("conv_pointwise", 6, [](ModelBuilder& m) {
    Edge* wide = m.op("Conv", {m.input({m.between(1, 2), 8, m.between(3, 5), 4}), m.constant({512, 8, 1, 1})});
    if (m.coin()) wide = m.op("Conv", {wide, m.constant({512, 1, 2, 2})}, {{"group", int64_t{512}}});
    m.output(m.op("Conv", {any_activation(m, wide), m.constant({5, 512, 2, 2}, 0.02F)}));
  });
}

TEST(Conv, FewInputChannels) {
  expect_like_plain("conv_stem", 30, [](ModelBuilder& m) {
    Ints kernel(m.one_of({1, 2, 2}));
    for (int64_t& size : kernel) size = m.between(2, 7);
    add_conv(m, {m.one_of({1, 3, 3, 7}), m.between(1, 40), kernel, 1, 4, 1, kernel.size() == 1 ? 3000 : 50});
  });
}

TEST(Conv, WideEnoughToPackItsRows) {
  expect_like_plain("conv_indirect", 8, [](ModelBuilder& m) {
    add_conv(m, {m.one_of({40, 400}), m.between(256, 280), {m.between(1, 2), 2}, m.between(1, 2), 2, 1, 7});
  });
}

TEST(Conv, GroupsThatShareAVector) {
  expect_like_plain("conv_depthwise", 30, [](ModelBuilder& m) {
    const int64_t size = m.one_of({2, 4});
    add_conv(m, {size, size, {m.between(1, 3), m.one_of({2, 3, 3})}, m.between(2, 19), 2, m.one_of({1, 1, 2}), 16});
  });
}

TEST(Conv, PointwiseThenDepthwise) {
  expect_like_plain("conv_expanded", 50, [](ModelBuilder& m) {
    const int64_t inputs = m.one_of({3, 16, 40, 400});
    const int64_t channels = m.one_of({2, 16, 43, 136});
    const int64_t side = m.one_of({2, 3, 3, 5});
    const int64_t dilation = m.one_of({1, 1, 1, 2});
    const int64_t most = inputs * channels < 1000 ? 110 : 20;
    const auto conv = [&](Edge* x, const Shape& weights, const Attributes& attributes) {
      std::vector<Edge*> operands{x, m.constant(weights, 1 / std::sqrt(static_cast<float>(weights[1])))};
      if (m.coin()) operands.push_back(m.constant({channels}));
      return any_activation(m, m.op("Conv", operands, attributes));
    };
    const Shape input{m.between(1, 2), inputs, m.between(side * dilation, most), m.between(side * dilation, most)};
    Ints pads(4);
    for (int64_t& pad : pads) pad = m.one_of({0, side / 2, side / 2, 2 * side});
    const Ints strides{m.between(1, 3), m.between(1, 2)};
    m.output(conv(conv(strided_input(m, input), {channels, inputs, 1, 1}, {}), {channels, 1, side, side},
                  {{"group", channels}, {"pads", pads}, {"strides", strides}, {"dilations", Ints(2, dilation)}}));
  });
}

TEST(Conv, Grouped) {
  expect_like_plain("conv_indirect", 30, [](ModelBuilder& m) {
    const int64_t side = m.between(1, 3);
    add_conv(m, {m.between(1, 9), m.one_of({2, 3, 8, 17, 70}), {side, side}, m.between(2, 5), 2, 1, 6});
  });
}

TEST(Conv, Depthwise) {
  expect_like_plain("conv_depthwise", 80, [](ModelBuilder& m) {
    Ints kernel(m.one_of({1, 2, 2, 2}), m.one_of({2, 3, 3, 5, 5, 7}));
    add_conv(m, {1, 1, kernel, m.one_of({2, 8, 19, 72}), m.between(1, 3), m.one_of({1, 1, 1, 2}), 24});
  });
}

TEST(Conv, WinogradOnLargeMaps) {
  expect_like_plain("conv_winograd4", 16, [](ModelBuilder& m) {
    add_conv(m, {.inputs = m.between(24, 50), .outputs = m.between(24, 140), .kernel = {3, 3}, .most_extra = 26});
  });
}

TEST(Conv, WinogradWithStride) {
  expect_like_plain("conv_winograd4_strided", 10, [](ModelBuilder& m) {
    add_conv(m, {.inputs = m.between(70, 90),
                 .outputs = m.between(70, 140),
                 .kernel = {3, 3},
                 .most_stride = 2,
                 .most_extra = 30,
                 .least_stride = 2});
  });
}

TEST(Conv, DilatedFarIntoThePadding) {
  for (const std::string_view kernel : {"conv_winograd4", "conv_indirect"}) {
    expect_like_plain(kernel, 12, [&](ModelBuilder& m) {
      const int64_t dilation = kernel == "conv_winograd4" ? m.between(2, 3) : m.between(5, 14);
      const Shape input{m.between(1, 2), m.between(40, 60), m.between(9, 24), m.between(9, 24)};
      const Shape output{input[0], m.between(40, 70), input[2], input[3]};
      Edge* y = m.op("Conv", {m.input(m.random(input), true), m.constant({output[1], input[1], 3, 3}, 0.05F)},
                     {{"dilations", Ints(2, dilation)}, {"pads", Ints(4, dilation)}});
      m.output(any_activation(m, m.coin() ? m.op("Add", {y, m.input(output)}) : y));
    });
  }
}

TEST(Conv, WinogradAlongOneAxis) {
  expect_like_plain("conv_winograd_line", 18, [](ModelBuilder& m) {
    Ints kernel(m.between(1, 2), 1);
    kernel[m.between(0, std::ssize(kernel) - 1)] = m.one_of({3, 5, 6, 11});
    add_conv(m, {m.between(64, 80), m.between(64, 90), kernel, 1, 1, 3, kernel.size() == 1 ? 300 : 12});
  });
}

TEST(Conv, WinogradOnSmallMaps) {
  expect_like_plain("conv_winograd2", 20, [](ModelBuilder& m) {
    add_conv(m, {.inputs = m.between(60, 100), .outputs = m.between(60, 140), .kernel = {3, 3}, .most_extra = 8});
  });
}

TEST(Conv, WinogradWithManyWeights) {
  const bool has_wide_vectors = kernels_under_test().back()->lanes == 16;
  expect_like_plain(has_wide_vectors ? "conv_winograd4_compact" : "conv_winograd2", 8, [](ModelBuilder& m) {
    const int64_t dilation = m.between(1, 2);
    const Shape input{m.one_of({1, 1, 2, 7}), m.between(128, 170), m.between(7, 8), m.between(7, 8)};
    const Shape output{input[0], m.between(128, 150), input[2], input[3]};
    const std::vector<Edge*> operands{m.input(m.random(input), true), m.constant({output[1], input[1], 3, 3}, 0.03F),
                                      m.constant({output[1]})};
    Edge* y = m.op("Conv", operands, {{"dilations", Ints(2, dilation)}, {"pads", Ints(4, dilation)}});
    m.output(any_activation(m, m.coin() ? m.op("Add", {y, m.input(output)}) : y));
  });
}

TEST(ConvTranspose, AnyWindow) {
  expect_like_plain("conv_transpose", 60, [](ModelBuilder& m) {
    Shape input{m.between(1, 2), m.one_of({1, 7, 40})};
    Shape weights{input[1], m.one_of({1, 16, 37, input[1] == 40 ? 260 : 3})};
    const int64_t groups = input[1] == 1 ? m.one_of({1, 5, 150}) : input[1] == 7 ? m.between(1, 3) : 1;
    if (input[1] == 1 && (groups == 150 || m.coin())) weights[1] = 1;
    weights[0] = input[1] *= groups;
    const auto axes = static_cast<size_t>(m.between(1, 2));
    Ints strides(axes);
    Ints dilations(axes);
    Ints extra(axes);
    Ints pads(2 * axes);
    for (size_t axis = 0; axis < axes; ++axis) {
      input.push_back(m.between(1, axes == 1 ? 300 : 7));
      weights.push_back(m.between(1, 5));
      strides[axis] = m.between(1, 4);
      dilations[axis] = m.between(1, 2);
      extra[axis] = m.between(0, strides[axis] - 1);
      for (const size_t side : {axis, axes + axis}) pads[side] = m.between(0, (weights.back() - 1) / 2);
    }
    std::vector<Edge*> operands{strided_input(m, input), m.constant(weights, 0.2F)};
    if (m.coin()) operands.push_back(m.constant({groups * weights[1]}));
    Attributes attributes{{"strides", strides}, {"dilations", dilations}, {"output_padding", extra}, {"group", groups}};
    const int64_t padding = m.between(0, 4);
    if (padding < 2) attributes.emplace_back("auto_pad", std::string(padding == 0 ? "SAME_UPPER" : "SAME_LOWER"));
    if (padding == 2) attributes.emplace_back("output_shape", Ints(axes, input[2] * strides[0]));
    if (padding > 2) attributes.emplace_back("pads", pads);
    m.output(m.op("ConvTranspose", operands, attributes));
  });
}

TEST(Conv, WeightsThatAreInputs) {
  expect_like_plain("conv_packing_each_run", 24, [](ModelBuilder& m) {
    const int64_t channels = m.one_of({1, 3, 18});
    add_conv(m, {channels, channels, {3, 3}, m.between(1, 3), 2, 1, 8, false});
  });
}

}  // namespace
}  // namespace tenspeed::testing
