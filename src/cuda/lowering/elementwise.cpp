#include <unordered_map>

#include "cuda/lowering/expressions.h"
#include "cuda/lowering/recipe.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

/// One loop's code, whose operand 0 is the result and whose others are the node's inputs.
struct Loop {
  std::string code;
  /// Constants in the code may raise the result's rank.
  size_t least_rank = 0;
};

std::string assignment(const std::string& name, const Edge* edge, const std::string& expression) {
  return format("const Wide<{0}> {1} = static_cast<{0}>({2});\n", type_name(edge->type.dtype), name, expression);
}

Loop loop_of_operator(const Node& node) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) inputs.push_back(format("x{}", i + 1));
  return {assignment("result", node.output(), expression_of(node, inputs)) + "y = result;"};
}

Loop loop_of_body(const Graph& body) {
  Loop loop;
  std::unordered_map<const Edge*, std::string> names{{nullptr, ""}};
  for (const Edge* input : body.inputs()) names.emplace(input, format("x{}", names.size()));
  for (const Node* node : body.nodes()) {
    std::vector<std::string> inputs;
    for (const Edge* input : node->inputs()) {
      if (!names.contains(input)) {
        need(input->constant() && input->constant()->size() == 1, "its body holds a vector");
        need_number(input);
        names[input] = literal(input->constant()->tensor());
        // Bounds and scales do not take part in broadcasting.
        if (inputs.empty() || !is_one_of(*node, {"Clip", "QuantizeLinear", "DequantizeLinear"}))
          loop.least_rank = std::max(loop.least_rank, input->constant()->shape().size());
      }
      inputs.push_back(names[input]);
    }
    const std::string name = format("v{}", names.size());
    loop.code += assignment(name, node->output(), expression_of(*node, inputs));
    names[node->output()] = name;
  }
  loop.code += format("y = {};", names.at(body.outputs()[0]));
  return loop;
}

Recipe recipe_of(const Loop& loop, size_t input_count, const Lowering& lowering) {
  need(input_count < kMostMapOperands, "it takes at most {} inputs", kMostMapOperands - 1);
  const auto prepare = [=, code = loop.code](const Arrays& arrays) {
    const Shape& shape = arrays.output().shape;
    Map map(lowering.device, shape, lowering.site);
    map.result(arrays.output());
    for (size_t i = 0; i < input_count; ++i) {
      const Array& input = arrays.input(i);
      map.value((input.size() == 1 ? input.seen_as({}, {}) : input).broadcast_to(shape));
    }
    return map.launch(code);
  };
  return {.name = "elementwise", .prepare = prepare, .read_inputs = input_count, .works_in_place = true};
}

Recipe batch_norm(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  need(node.outputs().size() == 1 && !op.get_bool("training_mode") && op.get_bool("spatial", true),
       "it does not train");
  for (const Edge* input : node.inputs()) need_float(input);
  const std::string code =
      format("y = (x1 - x4) * (x2 / sqrtf(x5 + {})) + x3;", literal(Tensor::scalar(op.get_float("epsilon", 1e-5F))));
  const auto prepare = [=](const Arrays& arrays) {
    const Shape& shape = arrays.output().shape;
    Map map(lowering.device, shape);
    map.result(arrays.output()).value(arrays.input(0));
    for (size_t i = 1; i < 5; ++i) {
      map.value(shape.size() > 1 ? along_axis(arrays.input(i), shape, 1) : arrays.input(i).broadcast_to(shape));
    }
    return map.launch(code);
  };
  return {.name = "elementwise", .prepare = prepare, .works_in_place = true};
}

}  // namespace

std::optional<Recipe> lower_elementwise(const Node& node, const Lowering& lowering) {
  if (node.operation.is("BatchNormalization")) return batch_norm(node, lowering);
  if (is_mapped(node)) return recipe_of(loop_of_operator(node), node.inputs().size(), lowering);
  const bool is_activation = fused::is(node.operation, fused::kActivation);
  if (!is_activation && !fused::is(node.operation, fused::kElementwise)) return std::nullopt;
  const Loop loop = is_activation ? Loop{format("y = {};", expression_of(fused::get_activation(node.operation), "x1"))}
                                  : loop_of_body(*node.body);
  Recipe recipe = recipe_of(loop, is_activation ? 1 : node.inputs().size(), lowering);
  recipe.accept = [count = recipe.read_inputs, dtype = node.output()->type.dtype, least_rank = loop.least_rank](
                      Kernel::Inputs inputs, Operand& output) {
    Shape shape(least_rank, 1);
    for (const Operand& input : inputs.first(count)) {
      if (!broadcast_into(shape, input.shape)) return false;
    }
    output = {dtype, shape};
    return true;
  };
  return recipe;
}

}  // namespace tenspeed::cuda
