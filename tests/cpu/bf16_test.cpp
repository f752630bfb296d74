#include <gtest/gtest.h>

#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

class Bf16 : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cpu::with_bf16_products(*kernels_under_test().back()) == nullptr) GTEST_SKIP() << "it needs AVX512_BF16";
  }
};

/// Expects of each seeded model in bfloat16 what the plain kernels make of factors that are rounded beforehand.
void expect_like_rounded(std::string_view kernel, int cases,
                         const std::function<Edge*(ModelBuilder&, const std::function<Edge*(Edge*)>&)>& build) {
  for (int seed = 0; seed < cases; ++seed) {
    ModelBuilder model(seed);
    model.output(build(model, [](Edge* factor) { return factor; }));
    ModelBuilder rounded(seed);
    rounded.output(build(rounded, [&](Edge* factor) {
      Edge* narrow = rounded.op("Cast", {factor}, {{"to", static_cast<int64_t>(DType::BFloat16)}});
      return rounded.op("Cast", {narrow}, {{"to", static_cast<int64_t>(DType::Float32)}});
    }));
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + model.text());
    const Session session = model.open({.threads = 1, .config = {{"tenspeed.precision", "bf16"}}});
    EXPECT_EQ(session.report().precision, "bf16");
    bool is_used = false;
    RunOptions watching;
    watching.on_step = [&](const StepTime& step) { is_used |= step.kernel == kernel; };
    const Value actual = session.run(model.feed(), {}, &watching)[0];
    ASSERT_LE(distance(actual, rounded.open(plain_options()).run(rounded.feed())[0]), 3e-6);
    EXPECT_TRUE(is_used);
    ASSERT_TRUE(same_bits(model.open({.config = {{"tenspeed.precision", "bf16"}}}).run(model.feed())[0], actual));
  }
}

TEST_F(Bf16, ProductsRoundOnlyTheirFactors) {
  expect_like_rounded("gemm_bf16", 24, [](ModelBuilder& m, const auto& factor) {
    const int64_t depth = m.one_of({24, 33, 64, 791});
    const int64_t columns = m.one_of({1, 17, 64, 100, 270});
    const bool transposed = m.coin();
    Edge* x = factor(strided_input(m, {m.between(1, depth * columns > 10000 ? 13 : 160), depth}));
    Edge* weights = factor(m.constant(transposed ? Shape{columns, depth} : Shape{depth, columns}, 0.05F));
    return any_activation(m, m.op("Gemm", {x, weights, m.constant({columns})}, {{"transB", int64_t{transposed}}}));
  });
}

TEST_F(Bf16, ConvolutionsRoundOnlyTheirFactors) {
  expect_like_rounded("conv_bf16", 16, [](ModelBuilder& m, const auto& factor) {
    const int64_t inputs = m.one_of({24, 41, 150, 790});
    const int64_t side = m.between(1, inputs > 200 ? 2 : 3);
    const int64_t stride = side == 1 ? m.between(1, 2) : 2;
    Edge* x = factor(strided_input(m, {m.between(1, 2), inputs, m.between(3, 6), m.between(3, 6)}));
    Edge* weights = factor(m.constant({m.one_of({5, 70}), inputs, side, side}, 0.03F));
    return any_activation(m, m.op("Conv", {x, weights}, {{"strides", Ints(2, stride)}, {"pads", Ints(4, side / 2)}}));
  });
}

}  // namespace
}  // namespace tenspeed::testing
