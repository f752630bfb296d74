#include "quantize/operator_form.h"

#include "passes/patch.h"
#include "passes/queries.h"
#include "quantize/static_plan.h"

namespace tenspeed::quantize {
namespace {

const Node* dequantizer_of(const Edge* edge) { return passes::producer(edge, "DequantizeLinear"); }

Node* quantizer_of(const Edge* edge) {
  if (edge == nullptr || edge->uses().size() != 1) return nullptr;
  Node* reader = edge->uses()[0].node;
  return reader->operation.is("QuantizeLinear") ? reader : nullptr;
}

struct Replacement {
  Operation operation;
  Edges inputs = {};
};

std::optional<Replacement> on_integers(const Node& node) {
  const Node* x = dequantizer_of(node.input(0));
  if (x == nullptr || node.operation.get_string("mode", "") == "cubic") return std::nullopt;
  if (node.operation.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize") return std::nullopt;
  Replacement moved{node.operation, node.inputs()};
  moved.inputs[0] = x->input(0);
  if (node.operation.is("Pad")) {
    moved.inputs.resize(std::max<size_t>(moved.inputs.size(), 3));
    moved.inputs[2] = x->input(2);
  }
  return moved;
}

std::optional<Replacement> qlinear(const Node& node, const Node& result) {
  const std::string& type = node.operation.type;
  const Edges grid = {result.input(1), result.input(2)};
  Edges operands;  // the values, the scale and the zero point of each
  Edges bias;
  for (size_t i = type == "Where" ? 1 : 0; i < node.inputs().size(); ++i) {
    const Node* operand = dequantizer_of(node.input(i));
    if (operand == nullptr) return std::nullopt;
    if (i == 2 && takes_weights(node)) {
      if (operand->input(0)->type.dtype != DType::Int32) return std::nullopt;
      bias = {operand->input(0)};
    } else {
      operands.insert(operands.end(), operand->inputs().begin(), operand->inputs().end());
    }
  }
  Replacement made{contrib("QLinear" + type, node.operation.attributes)};
  const auto take = [&](std::initializer_list<Edges> parts) {
    for (const Edges& part : parts) made.inputs.insert(made.inputs.end(), part.begin(), part.end());
    return made;
  };
  const auto erase = [&](std::string_view name) {
    std::erase_if(made.operation.attributes, [&](const auto& attribute) { return attribute.first == name; });
  };
  if (is_listed(type, "Conv MatMul")) {
    made.operation = {"", "QLinear" + type, node.operation.opset, node.operation.attributes};
    return take({operands, grid, bias});
  }
  if (type == "Gemm") {
    made.operation.type = "QGemm";
    erase("beta");
    bias.resize(1);
    return take({operands, bias, grid});
  }
  if (type == "Concat") return take({grid, operands});
  if (type == "Where") return take({{node.input(0)}, operands, grid});
  if (type == "Softmax") {
    made.operation.set("axis", node.operation.get_int("axis", -1));
    made.operation.set("opset", node.operation.opset);
  }
  if (std::ranges::any_of(node.operation.get_ints("dilations"), [](int64_t step) { return step != 1; })) return {};
  erase("dilations");
  if (!is_listed(type, "Add AveragePool GlobalAveragePool LeakyRelu Mul Sigmoid Softmax")) return std::nullopt;
  return take({operands, grid});
}

}  // namespace

void write_operator_form(const Inserter& at) {
  Node& node = *at.position;
  const auto is_quantized = [](const Edge* output) { return quantizer_of(output) != nullptr; };
  if (!node.operation.domain.empty() || node.output() == nullptr) return;
  if (!std::ranges::all_of(node.outputs(), is_quantized)) return;
  const bool moves = only_moves_values(node) && !node.operation.is("AveragePool");
  const std::optional<Replacement> made = moves ? on_integers(node) : qlinear(node, *quantizer_of(node.output()));
  if (!made) return;
  Edges outputs;
  std::vector<Node*> quantizers;
  for (const Edge* output : node.outputs()) outputs.push_back(quantizers.emplace_back(quantizer_of(output))->output());
  at.graph.add_node(node.name, made->operation, made->inputs, outputs, &node);
  for (Node* quantizer : quantizers) passes::erase(at.graph, *quantizer);
}

}  // namespace tenspeed::quantize
