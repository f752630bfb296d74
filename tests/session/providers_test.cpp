#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/format.h"
#include "model_builder.h"
#include "session/test_provider.h"

namespace tenspeed::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* kCpu = "CPUExecutionProvider";

class Providers : public ::testing::Test {
 protected:
  Providers() {
    register_test_provider("First");
    register_test_provider("Second");
  }

  /// Relu0 and Add1, then Tanh2, which no test provider has, then Mul3 and Neg4.
  void build_chain() {
    Edge* sum = model.op("Add", {model.op("Relu", {model.input({4, 50})}), model.constant({50})});
    model.output(model.op("Neg", {model.op("Mul", {model.op("Tanh", {sum}), sum})}));
  }

  Session open(std::vector<ProviderChoice> providers, OptimizationLevel level = OptimizationLevel::Basic) {
    return model.open({.level = level, .providers = std::move(providers), .config = config});
  }

  void expect_right_answer(const Session& session) {
    const std::vector<Value> expected = model.open(plain_options()).run(model.feed());
    for (int run = 0; run < 2; ++run) {
      const std::vector<Value> actual = session.run(model.feed());
      for (size_t i = 0; i < expected.size(); ++i) EXPECT_LT(distance(actual[i], expected[i]), 1e-5);
    }
  }

  static std::vector<std::string> places(const Session& session) {
    std::vector<std::string> texts;
    for (const Report::Node& node : session.report().nodes) texts.push_back(node.provider);
    return texts;
  }

  static std::vector<std::string> copies(const Session& session) {
    std::vector<std::string> texts;
    for (const Report::Copy& copy : session.report().copies) {
      texts.push_back(format("{} to {}", copy.value, copy.to == kCpu ? "CPU" : copy.to));
    }
    return texts;
  }

  ModelBuilder model;
  std::map<std::string, std::string> config;
};

TEST_F(Providers, ClaimedNodesRunOnTheDeviceWithCopiesAtTheBorders) {
  build_chain();
  const Session session = open({{"First"}});
  EXPECT_THAT(session.providers(), ElementsAre("First", kCpu));
  EXPECT_THAT(places(session), ElementsAre("First", "First", kCpu, "First", "First"));
  EXPECT_THAT(copies(session), ElementsAre("Add1 to CPU", "Tanh2 to First"));
  const Report::Node& tanh = session.report().nodes[2];
  EXPECT_EQ(tanh.kernel, "elementwise");
  EXPECT_EQ(tanh.refusals.at(0).provider, "First");
  EXPECT_EQ(tanh.refusals.at(0).reason, "no kernel for Tanh");
  expect_right_answer(session);

  // The constant went up at load, and a repeated shape needs no new device memory.
  DeviceCounters& counters = device_counters();
  counters.uploads = counters.downloads = counters.launches = counters.allocations = 0;
  session.run(model.feed());
  EXPECT_THAT((Ints{counters.uploads, counters.downloads, counters.launches, counters.allocations}),
              ElementsAre(2, 2, 4, 0));
}

TEST_F(Providers, TheUsersOrderDecides) {
  build_chain();
  const ProviderChoice narrow{"First", {{"ops", "Add Neg"}}};
  const Session session = open({narrow, {"Second"}});
  EXPECT_THAT(places(session), ElementsAre("Second", "First", kCpu, "Second", "First"));
  EXPECT_EQ(session.report().nodes[2].refusals.size(), 2);
  expect_right_answer(session);
  EXPECT_THAT(places(open({{"Second"}, narrow})), ElementsAre("Second", "Second", kCpu, "Second", "Second"));
  EXPECT_THAT(places(open({{kCpu}, narrow})), ::testing::Each(kCpu));
}

TEST_F(Providers, APartitionThatFailsToCompileGoesToTheNextProvider) {
  build_chain();
  const Session session = open({{"First", {{"fail_on", "Neg4"}}}, {"Second", {{"ops", "Neg"}}}});
  EXPECT_THAT(places(session), ElementsAre("First", "First", kCpu, kCpu, "Second"));
  EXPECT_EQ(session.report().nodes[3].refusals.at(0).reason, "failed to compile: the compiler gave up on Neg4");
  expect_right_answer(session);
}

TEST_F(Providers, AMissingProviderIsPassedOverAndReported) {
  build_chain();
  const Session session = open({{"QNNExecutionProvider"}, {"First"}});
  EXPECT_THAT(session.providers(), ElementsAre("First", kCpu));
  const Report::Provider& missing = session.report().providers.at(0);
  EXPECT_EQ(missing.name, "QNNExecutionProvider");
  EXPECT_FALSE(missing.available);
  EXPECT_THAT(missing.reason, HasSubstr("no such provider"));
  expect_right_answer(session);
}

TEST_F(Providers, AMisspeltOptionIsAnError) {
  build_chain();
  EXPECT_THAT([&] { open({{"First", {{"opz", "Add"}}}}); }, ThrowsMessage<Error>(HasSubstr("First: option 'opz'")));
}

TEST_F(Providers, StrictModeRefusesEveryKindOfFallback) {
  build_chain();
  config["tenspeed.strict"] = "1";
  EXPECT_THAT([&] { open({{"QNNExecutionProvider"}}); },
              ThrowsMessage<Error>(HasSubstr("QNNExecutionProvider is missing")));
  EXPECT_THAT([&] { open({{"First"}}); }, ThrowsMessage<Error>(HasSubstr("'Tanh2' (Tanh) would fall back to the CPU")));
  EXPECT_THAT([&] { open({{"First", {{"fail_on", "Relu0"}}}}); }, ThrowsMessage<Error>(HasSubstr("gave up on Relu0")));
  expect_right_answer(open({{"First", {{"ops", "Relu Add Tanh Mul Neg"}}}}));
  expect_right_answer(open({}));
}

TEST_F(Providers, ShapeArithmeticStaysOnTheHostAndCausesNoCopy) {
  Edge* x = model.op("Relu", {model.input({3, 5, 40})});
  Edge* last = model.op("Slice", {model.op("Shape", {x}), model.ints({2}), model.ints({3})});
  Edge* rows = model.op("Reshape", {x, model.op("Concat", {model.ints({-1}), last}, {{"axis", int64_t{0}}})});
  model.output(model.op("Neg", {model.op("Transpose", {rows})}));
  config["tenspeed.strict"] = "1";
  const Session session = open({{"First"}}, OptimizationLevel::DisableAll);
  EXPECT_THAT(copies(session), ElementsAre());
  EXPECT_EQ(session.report().nodes[1].refusals.at(0).reason, "shape arithmetic stays on the host");
  expect_right_answer(session);
}

TEST_F(Providers, AFusedNodeIsInlinedForAProviderThatHasItsParts) {
  Edge* x = model.input({2, 30});
  model.output(model.op("Mul", {x, model.op("Sigmoid", {x})}));
  EXPECT_THAT(places(open({}, OptimizationLevel::All)), ElementsAre(kCpu));
  const Session session = open({{"First"}}, OptimizationLevel::All);
  EXPECT_THAT(places(session), ElementsAre("First", "First"));
  expect_right_answer(session);
}

TEST_F(Providers, DeviceValuesSurviveAStepWhoseShapeDependsOnData) {
  Edge* x = model.op("Relu", {model.input({60})});
  Edge* positive = model.op("Cast", {model.op("NonZero", {x})}, {{"to", int64_t{1}}});
  model.output(model.op("Add", {model.op("Transpose", {positive}), model.op("Neg", {x})}));
  expect_right_answer(open({{"First"}}, OptimizationLevel::All));
}

TEST_F(Providers, DeviceMemoryGoesBackWhenTheSessionCloses) {
  build_chain();
  expect_right_answer(open({{"First"}}));
  EXPECT_EQ(device_counters().live_blocks, 0);
}

}  // namespace
}  // namespace tenspeed::testing
