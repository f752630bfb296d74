#include "cpu/against_plain.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "core/check.h"

namespace tenspeed::testing {
namespace {

// Winograd's F(4, 3) is the least exact kernel, at about a third of this.
constexpr double kTolerance = 3e-5;

const char* only_isa() { return std::getenv("TENSPEED_TEST_ISA"); }

}  // namespace

std::vector<const cpu::Kernels*> kernels_under_test() {
  if (only_isa() == nullptr) return cpu::supported_kernels();
  const cpu::Kernels& kernels = cpu::select_kernels(only_isa());
  require(kernels.name == std::string_view(only_isa()), "TENSPEED_TEST_ISA is '{}', but this processor stops at {}",
          only_isa(), kernels.name);
  return {&kernels};
}

void expect_like_plain(std::string_view kernel, int cases, const std::function<void(ModelBuilder&)>& build,
                       int64_t opset) {
  bool is_used = false;
  RunOptions watching;
  watching.on_step = [&](const StepTime& step) { is_used |= step.kernel == kernel; };
  for (int seed = 0; seed < cases; ++seed) {
    ModelBuilder model(seed, opset);
    build(model);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + model.text());
    const std::vector<Value> expected = model.open(plain_options()).run(model.feed());
    for (const cpu::Kernels* kernels : kernels_under_test()) {
      SCOPED_TRACE(kernels->name);
      SessionOptions options{.threads = 1, .config = {{"tenspeed.isa", kernels->name}}};
      if (seed % 8 == 6) options.level = OptimizationLevel::DisableAll;
      if (seed % 8 == 7) options.level = OptimizationLevel::Extended;
      const std::vector<Value> actual = model.open(options).run(model.feed(), {}, &watching);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_LE(distance(actual[i], expected[i]), kTolerance) << "output " << i;
      }
      if (only_isa() != nullptr) continue;
      options.threads = 0;
      const Session threaded = model.open(options);
      // The second run finds the first one's leavings in its arena.
      threaded.run(model.feed());
      const std::vector<Value> again = threaded.run(model.feed());
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(same_bits(again[i], actual[i])) << "output " << i;
      }
    }
  }
  // A core's traits can rule a kernel out for its widest instruction set.
  EXPECT_TRUE(is_used || only_isa() != nullptr) << "no case ran " << kernel;
}

Edge* any_activation(ModelBuilder& model, Edge* x) {
  switch (model.between(0, 12)) {
    case 0:
    case 1:
      return model.op("Relu", {x});
    case 2:
      return model.op("Clip", {x, model.scalar(-0.5F), model.scalar(1.5F)});
    case 3:
      return model.op("LeakyRelu", {x}, {{"alpha", 0.2F}});
    case 4:
      return model.op("Sigmoid", {x});
    case 5:
      return model.op("Tanh", {x});
    case 6:
      return model.op("HardSigmoid", {x});
    case 7:
      return model.op("HardSwish", {x});
    case 8:
      return model.op("Mul", {x, model.op("Sigmoid", {x})});
    case 9:
      return model.op("Gelu", {x});
    case 10:
      return model.op("Gelu", {x}, {{"approximate", std::string("tanh")}});
    default:
      return x;
  }
}

Edge* strided_input(ModelBuilder& model, const Shape& shape) {
  if (shape.empty() || model.between(0, 2) == 0) return model.input(shape);
  const auto rank = static_cast<int64_t>(shape.size());
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < rank; ++i) std::swap(order[i], order[model.between(0, i)]);
  Shape stored(rank);
  for (int64_t axis = 0; axis < rank; ++axis) stored[order[axis]] = shape[axis];
  const int64_t cut = model.between(0, rank - 1);
  const int64_t length = stored[cut];
  const int64_t step = model.one_of({1, 1, 2, -1});
  stored[cut] = length * std::abs(step) + 2;
  const int64_t start = step > 0 ? 1 : length;
  Edge* sliced = model.op("Slice", {model.input(stored), model.ints({start}), model.ints({start + length * step}),
                                    model.ints({cut}), model.ints({step})});
  return model.op("Transpose", {sliced}, {{"perm", order}});
}

}  // namespace tenspeed::testing
