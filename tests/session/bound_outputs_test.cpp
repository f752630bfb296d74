#include <gtest/gtest.h>

#include <algorithm>

#include "model_builder.h"
#include "session/providers.h"

namespace tenspeed::testing {
namespace {

/// Where the last Neg read and wrote.
struct {
  const float* input;
  const float* output;
} last_call;

class Negation final : public Kernel {
 public:
  explicit Negation(bool updates) : updates_(updates) {}

  std::string_view name() const override { return "negation"; }
  std::optional<size_t> updated_input(size_t /*output*/) const override {
    return updates_ ? std::optional<size_t>(0) : std::nullopt;
  }
  Launch prepare(Inputs inputs, Outputs /*outputs*/, int /*threads*/) const override {
    return {[count = inputs[0].size()](const Frame& frame) {
      last_call = {frame.input(0), frame.output()};
      std::transform(frame.input(0), frame.input(0) + count, frame.output(), std::negate());
    }};
  }

 private:
  bool updates_;
};

class NegatingProvider final : public Provider {
 public:
  explicit NegatingProvider(bool updates) : updates_(updates) {}

  std::string_view name() const override { return "Negating"; }
  std::optional<std::string> refuse(const Node& node) const override {
    return node.operation.is("Neg") ? std::nullopt : std::optional<std::string>("only Neg");
  }
  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    return {partition.size(), std::make_shared<Negation>(updates_)};
  }

 private:
  bool updates_;
};

class BoundOutputs : public ::testing::Test {
 protected:
  /// Runs with the first output bound to `target`, and compares all outputs with those of a run that binds none.
  void run_into(const Tensor& target, bool updates) {
    register_provider("Negating", [=](const auto& /*options*/) { return std::make_unique<NegatingProvider>(updates); });
    const std::vector<Value> expected = model.open(plain_options()).run(model.feed());
    const Session session = model.open({.level = OptimizationLevel::Basic, .providers = {{"Negating"}}});
    std::vector<Fetch> fetches;
    for (const Port& port : session.outputs()) fetches.push_back({port.name});
    fetches[0].value = target;
    session.run_into(model.feed(), fetches);
    EXPECT_EQ(fetches[0].value.tensor().raw(), target.raw());
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_LT(distance(fetches[i].value, expected[i]), 1e-6) << i;
  }

  ModelBuilder model;
  Tensor state = model.random({4, 8});
  Edge* x = model.input(state);
};

TEST_F(BoundOutputs, AreComputedWhereTheyAreBound) {
  model.output(model.op("Neg", {x}));
  const Tensor target(DType::Float32, {4, 8});
  run_into(target, false);
  EXPECT_EQ(last_call.output, target.raw());
}

TEST_F(BoundOutputs, AKernelThatUpdatesItsInputGetsOnePointer) {
  Edge* earlier = model.op("Relu", {x});
  model.output(model.op("Neg", {x}));
  model.output(earlier);
  run_into(state, true);
  EXPECT_EQ(last_call.input, state.raw());
  EXPECT_EQ(last_call.output, state.raw());
}

TEST_F(BoundOutputs, AnyOtherKernelGetsTwo) {
  model.output(model.op("Neg", {x}));
  run_into(state, false);
  EXPECT_NE(last_call.output, state.raw());
}

TEST_F(BoundOutputs, AnInputThatIsReadLaterIsNotUpdated) {
  Edge* negated = model.op("Neg", {x});
  model.output(negated);
  model.output(model.op("Sub", {negated, x}));
  run_into(state, true);
  EXPECT_NE(last_call.output, state.raw());
}

TEST_F(BoundOutputs, AnInputThatIsDoneWithIsWrittenOver) {
  model.output(model.op("Neg", {model.op("Relu", {x})}));
  run_into(state, false);
  EXPECT_EQ(last_call.output, state.raw());
}

TEST_F(BoundOutputs, AnInputThatASequenceHoldsIsNotUpdated) {
  Edge* sequence = model.op("SequenceConstruct", {x});
  model.output(model.op("Neg", {x}));
  model.output(model.op("ConcatFromSequence", {sequence}, {{"axis", int64_t{0}}}));
  run_into(state, true);
  EXPECT_NE(last_call.output, state.raw());
}

}  // namespace
}  // namespace tenspeed::testing
