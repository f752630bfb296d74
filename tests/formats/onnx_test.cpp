#include "formats/onnx.h"

#include <numeric>

#include "formats/scratch_folder.h"
#include "ops/fused.h"

namespace tenspeed {
namespace {

Tensor counting(int64_t size) {
  Tensor tensor(DType::Float32, {size});
  std::iota(tensor.data<float>(), tensor.data<float>() + size, 0.0F);
  return tensor;
}

Edge* add(Graph& graph, const std::string& type, const std::vector<Edge*>& inputs) {
  Edge* output = graph.add_edge("same");
  graph.add_node("same", {"", type, 21}, inputs, {&output, 1});
  return output;
}

std::vector<std::string> operators(const Graph& graph) {
  std::vector<std::string> types;
  for (const Node* node : graph.nodes()) types.push_back(node->operation.type);
  return types;
}

class Onnx : public ScratchFolder {
 protected:
  Onnx() {
    model.metadata = {.ir_version = 7, .opsets = {{"", 21}}};
    model.inputs = {{"x", {DeclaredType::Kind::Tensor, DType::Float32}}};
    model.defaults = {nullptr};
  }

  Model round_trip(Edge* output, size_t most_bytes = kProtobufLimit) {
    graph.add_output(output);
    model.outputs.push_back({"y", model.inputs[0].type});
    write_onnx(model, path("m.onnx"), most_bytes);
    return read_onnx(path("m.onnx"));
  }

  Model model;
  Graph& graph = *model.graph;
  Edge* x = graph.add_input("same");
};

TEST_F(Onnx, OnlyLargeTensorsAreViewsOfTheBytes) {
  round_trip(add(graph, "Sum", {graph.add_constant("w", counting(3)), graph.add_constant("w", counting(2000))}));
  const std::string bytes = read("m.onnx");
  const Model loaded = read_onnx(std::as_bytes(std::span(bytes)));
  const auto is_view = [&](size_t input) {
    const void* elements = loaded.graph->nodes()[0]->input(input)->constant()->bytes();
    return elements >= bytes.data() && elements < bytes.data() + bytes.size();
  };
  EXPECT_FALSE(is_view(0));
  EXPECT_TRUE(is_view(1));
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Onnx, WeightsBeyondTheLimitGoToASecondFile) {
  Edge* sum = add(graph, "Sum", {graph.add_constant("w", counting(2001)), graph.add_constant("w", counting(3000))});
  const Model first = round_trip(sum, 10000);
  EXPECT_LT(read("m.onnx").size(), 1000);
  EXPECT_EQ(read("m.onnx.data").size(), 8192 + 12000);

  // This replaces the files that `first` has mapped.
  write_onnx(first, path("m.onnx"), 10000);
  const Model second = read_onnx(path("m.onnx"));
  for (const Model* loaded : {&first, &second}) {
    const Constant& weights = *loaded->graph->nodes()[0]->input(1)->constant();
    const void* mapped = weights.bytes();
    EXPECT_EQ(weights.tensor().raw(), mapped);
    EXPECT_EQ(weights.tensor().data<float>()[2999], 2999);
  }
}

TEST_F(Onnx, SubgraphsShareCapturesAndConstants) {
  const auto weights = std::make_shared<const Constant>(counting(3));
  Node* choice = add(graph, "If", {x, add(graph, "Neg", {x}), add(graph, "Abs", {x})})->producer();
  choice->capture_count = 2;
  for (const size_t used : {0, 1}) {
    auto branch = std::make_unique<Graph>();
    Edge* const captures[] = {branch->add_input("same"), branch->add_input("same")};
    branch->add_output(add(*branch, "Add", {captures[used], branch->add_constant("w", weights)}));
    choice->subgraphs.push_back({used == 0 ? "then_branch" : "else_branch", std::move(branch)});
  }

  const Model loaded = round_trip(choice->output());
  const Node& node = *loaded.graph->nodes().back();
  ASSERT_EQ(node.capture_count, 2);
  const auto captured_operator = [&](const Graph& branch) {
    EXPECT_EQ(branch.inputs().size(), 2);
    const size_t position = branch.nodes()[0]->input(0) == branch.inputs()[0] ? 0 : 1;
    return node.input(1 + position)->producer()->operation.type;
  };
  const Graph& then_branch = node.subgraph("then_branch");
  const Graph& else_branch = node.subgraph("else_branch");
  EXPECT_EQ(captured_operator(then_branch), "Neg");
  EXPECT_EQ(captured_operator(else_branch), "Abs");
  ASSERT_NE(then_branch.nodes()[0]->input(1)->constant(), nullptr);
  EXPECT_EQ(then_branch.nodes()[0]->input(1)->constant(), else_branch.nodes()[0]->input(1)->constant());
}

TEST_F(Onnx, EqualBodiesShareOneFunction) {
  Edge* last = x;
  for (const std::string name : {"a", "b"}) {
    Node* node = add(graph, "Scaled", {nullptr, last})->producer();
    node->operation = {std::string(fused::kDomain), "Scaled", 1, {{"ignored", 1.0F}}};
    node->body = std::make_unique<Graph>();
    Graph& body = *node->body;
    body.add_output(add(body, "Mul", {body.add_input(name), body.add_constant(name, counting(3))}));
    last = node->output();
  }

  const Model loaded = round_trip(last);
  EXPECT_EQ(loaded.metadata.ir_version, 8);
  ASSERT_EQ(operators(*loaded.graph), (std::vector<std::string>{"Mul", "Mul"}));
  EXPECT_EQ(loaded.graph->nodes()[0]->input(0), loaded.graph->inputs()[0]);
  const std::string bytes = read("m.onnx");
  EXPECT_EQ(bytes.find("Mul"), bytes.rfind("Mul"));
  EXPECT_EQ(bytes.find("ignored"), std::string::npos);
}

TEST_F(Onnx, EveryKindOfAttributeAndTheOpsetSurvive) {
  Operation& written = add(graph, "Any", {x})->producer()->operation;
  written.opset = 11;
  written.attributes = {{"a", int64_t{-1}},
                        {"b", 0.5F},
                        {"c", std::string("text")},
                        {"d", counting(2)},
                        {"e", std::vector<int64_t>{}},
                        {"f", std::vector<float>{1, 2}},
                        {"g", std::vector<std::string>{"", "s"}},
                        {"h", DeclaredType{DeclaredType::Kind::Tensor, DType::Int8}}};

  const Model loaded = round_trip(graph.nodes()[0]->output());
  const Operation& operation = loaded.graph->nodes()[0]->operation;
  EXPECT_EQ(operation.opset, 11);
  EXPECT_EQ(operation.get_int("a"), -1);
  EXPECT_EQ(operation.get_float("b"), 0.5F);
  EXPECT_EQ(operation.get_string("c"), "text");
  EXPECT_EQ(operation.get_tensor("d").data<float>()[1], 1);
  EXPECT_TRUE(operation.has("e") && operation.get_ints("e").empty());
  EXPECT_EQ(operation.get_floats("f")[1], 2);
  EXPECT_EQ(operation.get_strings("g")[1], "s");
  EXPECT_EQ(onnx_name(std::get<DeclaredType>(*operation.find("h"))), "tensor(int8)");
}

}  // namespace
}  // namespace tenspeed
