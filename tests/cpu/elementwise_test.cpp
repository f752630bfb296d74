#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "core/convert.h"
#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

Shape any_shape(ModelBuilder& m) {
  Shape shape(m.between(0, 4));
  for (int64_t& size : shape) size = m.one_of({1, 2, 3, 7});
  if (!shape.empty())
    shape[m.between(0, std::ssize(shape) - 1)] = m.one_of({0, 5, 16, 33, 130, shape.size() < 3 ? 2500 : 64});
  return shape;
}

Edge* broadcast_operand(ModelBuilder& m, const Shape& whole) {
  Shape shape(whole.begin() + m.between(0, std::ssize(whole)), whole.end());
  for (int64_t& size : shape) size = m.between(0, 2) == 0 ? 1 : size;
  return m.coin() ? m.constant(shape) : strided_input(m, shape);
}

TEST(Elementwise, ChainsWithBroadcastsAndStrides) {
  expect_like_plain("elementwise", 150, [](ModelBuilder& m) {
    const Shape shape = any_shape(m);
    Edge* first = m.coin() ? strided_input(m, shape) : broadcast_operand(m, shape);
    Edge* y = first;
    for (int64_t links = m.between(1, 6); links > 0; --links) {
      const char* const binary[] = {"Add", "Sub", "Mul", "Min", "Max"};
      const char* const unary[] = {"Neg", "Abs", "Erf", "Elu", "Selu", "Mish"};
      Edge* other = m.between(0, 4) == 0 ? first : broadcast_operand(m, shape);
      const int64_t kind = m.between(0, 7);
      if (kind <= 2) y = m.op(binary[m.between(0, 4)], kind == 0 ? std::vector{other, y} : std::vector{y, other});
      if (kind == 3) y = m.op(unary[m.between(0, 5)], {y});
      if (kind == 4) y = m.op("Div", {y, m.op("Sqrt", {m.op("Add", {m.op("Abs", {other}), m.scalar(1)})})});
      if (kind == 5) y = m.op("Pow", {m.op("Tanh", {y}), m.scalar(m.coin() ? 2 : 3)});
      if (kind >= 6) y = any_activation(m, y);
      if (m.between(0, 5) == 0) m.output(y);
    }
    m.output(y);
  });
}

TEST(Elementwise, SlopesOfAnyShape) {
  expect_like_plain("elementwise", 24, [](ModelBuilder& m) {
    const Shape shape = any_shape(m);
    m.output(m.op("Elu", {m.op("PRelu", {strided_input(m, shape), broadcast_operand(m, shape)})}, {{"alpha", 0.3F}}));
  });
}

TEST(Elementwise, FunctionsAreAccurateEverywhereAndKeepSpecialValues) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  std::vector<float> values{0,         -0.0F, INFINITY, -INFINITY, NAN,    kLargest,
                            -kLargest, 88.7F, 88.8F,    -100,      1e-30F, 1e-42F};
  for (int i = -1500; i < 450; ++i)
    values.push_back((i % 2 == 0 ? 1.0F : -1.0F) * std::exp(static_cast<float>(i) / 100));
  for (const std::string type : {"Exp", "Erf", "Tanh", "Sigmoid", "Gelu", "Relu", "HardSwish", "Sqrt", "Reciprocal",
                                 "Sin", "Cos", "Log", "Softplus", "Mish", "Elu", "Selu"}) {
    ModelBuilder model;
    model.output(model.op(type, {model.input(Tensor::of<float>({std::ssize(values)}, values))}));
    const Tensor expected = model.open(plain_options()).run(model.feed())[0].tensor();
    // In their far tails, these are only as exact as the values near one that they are differences of.
    const double floor = type == "Gelu" || type == "HardSwish" ? 2e-7 : 1e-37;
    for (const cpu::Kernels* kernels : kernels_under_test()) {
      const Tensor actual = model.open({.config = {{"tenspeed.isa", kernels->name}}}).run(model.feed())[0].tensor();
      for (int64_t i = 0; i < expected.size(); ++i) {
        const double got = double_at(actual, i);
        const double wanted = double_at(expected, i);
        ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
                    std::abs(got - wanted) <= 1e-6 * std::abs(wanted) + floor)
            << kernels->name << " " << type << "(" << values[i] << ") = " << got << ", not " << wanted;
      }
    }
  }
}

TEST(Masks, ComparisonsCastsAndChoices) {
  expect_like_plain("masks", 90, [](ModelBuilder& m) {
    const Shape shape = any_shape(m);
    const auto cast = [&](Edge* x, DType dtype) { return m.op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}}); };
    const DType dtype = std::array{DType::Float32, DType::Int32, DType::Int64}[m.between(0, 2)];
    const auto operand = [&] { return cast(m.op("Floor", {broadcast_operand(m, shape)}), dtype); };
    const char* const comparisons[] = {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"};
    Edge* x = cast(m.op("Floor", {strided_input(m, shape)}), dtype);
    Edge* mask = m.op(comparisons[m.between(0, 4)], m.coin() ? std::vector{x, operand()} : std::vector{operand(), x});
    m.output(cast(mask, DType::Float32));
    m.output(m.op("Where", {mask, broadcast_operand(m, shape), m.op("Sqrt", {strided_input(m, shape)})}));
  });
}

TEST(Copy, AnyStridesAndElementSize) {
  expect_like_plain("copy", 80, [](ModelBuilder& m) {
    const DType dtypes[] = {DType::Float32, DType::Float32, DType::Int8, DType::Float16, DType::Float64};
    const DType dtype = dtypes[m.between(0, 4)];
    const Shape shape = any_shape(m);
    Ints order(shape.size());
    for (int64_t i = 0; i < std::ssize(order); ++i) std::swap(order[i] = i, order[m.between(0, i)]);
    Edge* x = m.input(convert(m.random(shape, 30), dtype));
    if (!shape.empty()) x = m.op("Transpose", {x}, {{"perm", order}});
    m.output(m.coin() ? x : m.op("Expand", {x, m.ints({3, 1, 1, 1, 1})}), dtype);
  });
}

TEST(Concat, NestedAndWrittenInPlace) {
  expect_like_plain("concat", 80, [](ModelBuilder& m) {
    Shape shape = any_shape(m);
    shape.push_back(m.between(1, 9));
    const int64_t axis = m.between(0, std::ssize(shape) - 1);
    std::vector<Edge*> made;
    for (int count = 0; count < 6; ++count) {
      shape[axis] = m.between(0, 5);
      const auto earlier = [&] { return made[m.between(0, std::ssize(made) - 1)]; };
      const int64_t kind = made.empty() ? 0 : m.between(0, 3);
      if (kind == 0) made.push_back(m.op("Neg", {strided_input(m, shape)}));
      if (kind == 1) made.push_back(m.op("Tanh", {earlier()}));
      if (kind >= 2) made.push_back(m.op("Concat", {earlier(), earlier()}, {{"axis", axis}}));
    }
    if (m.coin()) m.output(m.op("Flatten", {made[m.between(0, 5)]}));
    m.output(m.op("Abs", {m.op("Concat", {made[5], made[4], made[1]}, {{"axis", axis}})}));
  });
}

}  // namespace
}  // namespace tenspeed::testing
