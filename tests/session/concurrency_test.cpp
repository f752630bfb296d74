#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "model_builder.h"
#include "session/test_provider.h"

namespace tenspeed::testing {
namespace {

void run_from_eight_threads(const SessionOptions& options) {
  ModelBuilder model;
  Edge* image = model.op("Conv", {model.input({1, 16, 1, 1}), model.constant({48, 16, 3, 3}, 0.1F)},
                         {{"pads", Ints{1, 1, 1, 1}}});
  Edge* rows = model.op("Reshape", {model.op("Relu", {image}), model.ints({-1, 48})});
  Edge* scores = model.op("Softmax", {model.op("MatMul", {rows, model.constant({48, 100}, 0.1F)})});
  model.output(model.op("Neg", {scores}));
  model.output(model.op("NonZero", {rows}), DType::Int64);
  const Session session = model.open(options);

  // More shapes than a run's cache of plans holds.
  std::vector<Tensor> inputs;
  std::vector<std::vector<Value>> expected;
  for (int64_t size = 1; size <= 12; ++size) {
    inputs.push_back(model.random({1, 16, size, 14}));
    expected.push_back(session.run({{"x0", inputs.back()}}));
  }
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (size_t thread = 0; thread < 8; ++thread) {
      threads.emplace_back([&, thread] {
        for (size_t turn = 0; turn < 40; ++turn) {
          const size_t i = (turn * (thread + 1)) % inputs.size();
          const std::vector<Value> outputs = session.run({{"x0", inputs[i]}});
          right += same_bits(outputs[0], expected[i][0]) && same_bits(outputs[1], expected[i][1]) ? 1 : 0;
        }
      });
    }
  }
  EXPECT_EQ(right, 8 * 40);
}

TEST(Concurrency, OneSessionRunsFromEightThreads) { run_from_eight_threads({}); }

TEST(Concurrency, EachRunHasItsOwnStream) {
  register_test_provider("First");
  run_from_eight_threads({.providers = {{"First"}}});
}

}  // namespace
}  // namespace tenspeed::testing
