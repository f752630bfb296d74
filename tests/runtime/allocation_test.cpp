#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "model_builder.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// Every tensor's memory has a control block from here too, so this counts those as well.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(bytes + 1)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes + 1); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace tenspeed::testing {
namespace {

TEST(Allocation, ARepeatedShapeAllocatesOnlyItsOutputs) {
  ModelBuilder model;
  const Attributes same_size{{"pads", Ints{1, 1, 1, 1}}};
  Edge* x =
      model.op("Relu", {model.op("Conv", {model.input({2, 3, 16, 16}), model.constant({32, 3, 3, 3})}, same_size)});
  Edge* y = model.op("Add", {x, model.op("Conv", {x, model.constant({32, 32, 3, 3})}, same_size)});
  y = model.op("MaxPool", {model.op("Concat", {x, y}, {{"axis", int64_t{1}}})}, {{"kernel_shape", Ints{2, 2}}});
  Edge* batch = model.op("Slice", {model.op("Shape", {y}), model.ints({0}), model.ints({1})});
  y = model.op("Reshape", {y, model.op("Concat", {batch, model.ints({64, -1})}, {{"axis", int64_t{0}}})});
  y = model.op("LayerNormalization", {model.op("Transpose", {y}, {{"perm", Ints{0, 2, 1}}}), model.constant({64})});
  Edge* scores = model.op("MatMul", {y, model.op("Transpose", {y}, {{"perm", Ints{0, 2, 1}}})});
  y = model.op("MatMul", {model.op("MatMul", {model.op("Softmax", {scores}), y}), model.constant({64, 40})});
  y = model.op("Gather", {model.op("Where", {model.op("Less", {y, model.scalar(0)}), model.op("Sin", {y}), y}),
                          model.ints({-1, 0})});
  model.output(y);

  for (const OptimizationLevel level : {OptimizationLevel::DisableAll, OptimizationLevel::All}) {
    const Session session = model.open({.level = level});
    const std::vector<Feed> feed = model.feed();
    const std::vector<Feed> other{{"x0", model.random({1, 3, 20, 12})}};
    for (int run = 0; run < 2; ++run) {
      session.run(feed);
      session.run(other);
    }
    const int64_t before = allocations;
    session.run(feed);
    EXPECT_EQ(allocations - before, 2) << "one for the list of outputs, and one for the output";
  }
}

Edge* add_op(Graph& graph, const std::string& type, const std::vector<Edge*>& inputs) {
  Edge* output = graph.add_edge(type);
  graph.add_node(type, {"", type, 21}, inputs, {&output, 1});
  return output;
}

/// The subgraph gets an input for each of the node's last `captures` inputs, after its own.
Graph& add_subgraph(const Edge* output, const std::string& attribute, size_t captures) {
  output->producer()->capture_count = captures;
  return *output->producer()->subgraphs.emplace_back(Subgraph{attribute, std::make_unique<Graph>()}).graph;
}

TEST(Allocation, ControlFlowAllocatesOnlyItsOutputs) {
  ModelBuilder model;
  Edge* condition = model.input(Tensor::scalar(true));
  Edge* chosen = model.op("If", {condition, model.op("Relu", {model.input({5, 40})})});
  for (const char* name : {"then_branch", "else_branch"}) {
    Graph& branch = add_subgraph(chosen, name, 1);
    branch.add_output(add_op(branch, "Tanh", {branch.add_input("x")}));
  }
  Edge* turns = model.input(Tensor::scalar<int64_t>(300));
  Edge* last = model.op("Loop", {turns, condition, chosen});
  Edge* all = model.op("Loop", {turns, condition, last});
  for (const Edge* loop : {last, all}) {
    Graph& body = add_subgraph(loop, "body", loop == all ? 1 : 0);
    body.add_input("i", {DType::Int64});
    body.add_output(body.add_input("go", {DType::Bool}));
    body.add_output(add_op(body, "Neg", {body.add_input("v", {DType::Float32})}));
  }
  model.output(model.op("Sigmoid", {all}));

  const Session session = model.open();
  const std::vector<Feed> feed = model.feed();
  EXPECT_EQ(session.run(feed)[0].tensor().shape(), (Shape{300, 5, 40}));
  const int64_t before = allocations;
  session.run(feed);
  EXPECT_EQ(allocations - before, 2) << "one for the list of outputs, and one for the output";
}

}  // namespace
}  // namespace tenspeed::testing
