#include <gtest/gtest.h>

#include <cmath>

#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

struct Precision {
  std::string name;
  DType factors;
  const cpu::Kernels* (*table)(const cpu::Kernels&);
  double tolerance;  ///< for the sums
};

// Float16 rounds each of up to 64 partial sums by up to 2^-11, and those errors add like a random walk. An activation
// that clamps leaves less to compare them with.
const Precision kPrecisions[] = {{"bf16", DType::BFloat16, cpu::with_bf16_products, 3e-6},
                                 {"fp16", DType::Float16, cpu::with_fp16_products, std::sqrt(2 * 64.0) * 0x1p-11}};

class NarrowProducts : public ::testing::TestWithParam<Precision> {
 protected:
  void SetUp() override {
    if (GetParam().table(*kernels_under_test().back()) == nullptr) GTEST_SKIP() << "the CPU has no such products";
  }

  /// The instruction sets that have such products take turns.
  static SessionOptions options(int threads, int turn = 0) {
    std::vector<const cpu::Kernels*> tables = kernels_under_test();
    std::erase_if(tables, [](const cpu::Kernels* table) { return GetParam().table(*table) == nullptr; });
    return {.threads = threads,
            .config = {{"tenspeed.precision", GetParam().name},
                       {"tenspeed.isa", tables[(tables.size() - 1 + turn) % tables.size()]->name}}};
  }

  /// Expects of each seeded model what the plain kernels make of factors that are rounded beforehand.
  static void expect_like_rounded(
      const std::string& kernel, int cases,
      const std::function<Edge*(ModelBuilder&, const std::function<Edge*(Edge*)>&)>& build) {
    const Precision& precision = GetParam();
    for (int seed = 0; seed < cases; ++seed) {
      ModelBuilder model(seed);
      model.output(build(model, [](Edge* factor) { return factor; }));
      ModelBuilder rounded(seed);
      rounded.output(build(rounded, [&](Edge* factor) {
        Edge* narrow = rounded.op("Cast", {factor}, {{"to", static_cast<int64_t>(precision.factors)}});
        return rounded.op("Cast", {narrow}, {{"to", static_cast<int64_t>(DType::Float32)}});
      }));
      SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + model.text());
      const Session session = model.open(options(1, seed));
      EXPECT_EQ(session.report().precision, precision.name);
      bool is_used = false;
      RunOptions watching;
      watching.on_step = [&](const StepTime& step) { is_used |= step.kernel == kernel + "_" + precision.name; };
      const Value actual = session.run(model.feed(), {}, &watching)[0];
      ASSERT_LE(distance(actual, rounded.open(plain_options()).run(rounded.feed())[0]), precision.tolerance);
      EXPECT_TRUE(is_used);
      ASSERT_TRUE(same_bits(model.open(options(0, seed)).run(model.feed())[0], actual));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, NarrowProducts, ::testing::ValuesIn(kPrecisions),
                         [](const auto& test) { return test.param.name; });

TEST_P(NarrowProducts, LongSumsAreExactBeyondTheRangeOfFloat16) {
  constexpr int64_t kDepth = 5001;
  ModelBuilder model;
  model.output(model.op("MatMul", {model.input(Tensor::of<float>({1, kDepth}, std::vector<float>(kDepth, 4))),
                                   model.constant(Tensor::of<float>({kDepth, 1}, std::vector<float>(kDepth, 8)))}));
  EXPECT_EQ(*model.open(options(1)).run(model.feed())[0].tensor().data<float>(), 32 * kDepth);
}

TEST_P(NarrowProducts, ProductsRoundTheirFactors) {
  expect_like_rounded("gemm", 48, [](ModelBuilder& m, const auto& factor) {
    const int64_t depth = m.one_of({24, 33, 64, 791, 2100});
    const int64_t columns = m.one_of({1, 17, 64, 100, 270});
    const bool transposed = m.coin();
    Edge* x = factor(strided_input(m, {m.between(1, depth * columns > 10000 ? 37 : 160), depth}));
    Edge* weights = factor(m.constant(transposed ? Shape{columns, depth} : Shape{depth, columns}, 0.05F));
    return any_activation(m, m.op("Gemm", {x, weights, m.constant({columns})}, {{"transB", int64_t{transposed}}}));
  });
}

TEST_P(NarrowProducts, ConvolutionsRoundTheirFactors) {
  expect_like_rounded("conv", 32, [](ModelBuilder& m, const auto& factor) {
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
