#include "cpu/elementwise_program.h"

#include <algorithm>
#include <unordered_map>

#include "core/convert.h"
#include "ops/fused_quantized.h"
#include "runtime/definition.h"

namespace tenspeed::cpu {
namespace {

using Instruction = ElementwiseProgram::Instruction;
using Source = ElementwiseProgram::Source;

constexpr std::pair<std::string_view, UnaryOp> kUnaryOps[] = {
    {"Neg", UnaryOp::Neg},   {"Abs", UnaryOp::Abs},
    {"Sqrt", UnaryOp::Sqrt}, {"Reciprocal", UnaryOp::Reciprocal},
    {"Exp", UnaryOp::Exp},   {"Erf", UnaryOp::Erf},
    {"Sin", UnaryOp::Sin},   {"Cos", UnaryOp::Cos},
    {"Log", UnaryOp::Log},   {"Softplus", UnaryOp::Softplus},
    {"Mish", UnaryOp::Mish}};
constexpr std::pair<std::string_view, BinaryOp> kBinaryOps[] = {
    {"Add", BinaryOp::Add}, {"Sub", BinaryOp::Sub}, {"Mul", BinaryOp::Mul},    {"Div", BinaryOp::Div},
    {"Min", BinaryOp::Min}, {"Max", BinaryOp::Max}, {"PRelu", BinaryOp::PRelu}};

class Builder {
 public:
  /// The node's input at `position` stands for `edge`.
  void bind(const Edge* edge, size_t position) { positions_.emplace(edge, position); }

  bool add(const Node& node) {
    if (const std::optional<Quantization> quantization = fused::quantization_of(node))
      return add_conversion(node, *quantization);
    Instruction instruction;
    if (const std::optional<Activation> activation = fused::activation_of(node)) {
      instruction = {.kind = Instruction::Kind::Activation, .activation = *activation};
    } else if (!fused::is_elementwise(node)) {
      return false;
    } else if (node.operation.is("Elu") || node.operation.is("Selu")) {
      return add_exponential_unit(node);
    } else if (node.operation.is("Pow")) {
      const Constant& exponent = *node.input(1)->constant();
      instruction.unary = double_at(exponent.tensor()) == 2 ? UnaryOp::Square : UnaryOp::Cube;
      program_.least_rank = std::max(program_.least_rank, exponent.shape().size());
    }
    for (const auto& [type, op] : kUnaryOps) {
      if (node.operation.is(type)) instruction.unary = op;
    }
    for (const auto& [type, op] : kBinaryOps) {
      if (node.operation.is(type)) instruction = {.kind = Instruction::Kind::Binary, .binary = op};
    }
    const bool is_binary = instruction.kind == Instruction::Kind::Binary;
    if (!resolve(node.input(0), is_binary, instruction.a)) return false;
    if (is_binary && !resolve(node.input(1), true, instruction.b)) return false;
    sources_[node.output()] = {Source::Kind::Result, program_.instructions.size()};
    program_.instructions.push_back(instruction);
    return true;
  }

  ElementwiseProgram take() { return std::move(program_); }

 private:
  bool add_exponential_unit(const Node& node) {
    const bool is_scaled = node.operation.is("Selu");
    Source x;
    if (!resolve(node.input(0), false, x)) return false;
    const auto apply = [&](BinaryOp op, float number) {
      program_.instructions.push_back(
          {.kind = Instruction::Kind::Binary, .binary = op, .a = x, .b = {.number = number}});
      x = {Source::Kind::Result, program_.instructions.size() - 1};
    };
    apply(BinaryOp::Elu, node.operation.get_float("alpha", is_scaled ? 1.67326319F : 1));
    if (is_scaled) apply(BinaryOp::Mul, node.operation.get_float("gamma", 1.05070102F));
    sources_[node.output()] = x;
    return true;
  }

  bool add_conversion(const Node& node, const Quantization& quantization) {
    if (node.operation.is("QuantizeLinear")) {
      program_.result = quantization;
      Source source;
      return resolve(node.input(0), false, source);
    }
    if (!positions_.contains(node.input(0))) return false;
    sources_[node.output()] = {Source::Kind::Input, program_.inputs.size()};
    program_.inputs.push_back({positions_.at(node.input(0)), quantization});
    return true;
  }

  bool resolve(const Edge* edge, bool may_be_number, Source& source) {
    const ConstantPtr& constant = edge->constant();
    if (may_be_number && constant && constant->dtype() == DType::Float32 && constant->size() == 1) {
      source = {.number = *constant->tensor().data<float>()};
      program_.least_rank = std::max(program_.least_rank, constant->shape().size());
      return true;
    }
    if (!sources_.contains(edge)) {
      if (!positions_.contains(edge)) return false;
      sources_[edge] = {Source::Kind::Input, program_.inputs.size()};
      program_.inputs.push_back({positions_.at(edge)});
    }
    source = sources_.at(edge);
    return true;
  }

  ElementwiseProgram program_;
  std::unordered_map<const Edge*, size_t> positions_;
  std::unordered_map<const Edge*, Source> sources_;
};

}  // namespace

std::optional<ElementwiseProgram> compile_elementwise(const Node& node) {
  Builder builder;
  if (!fused::is(node.operation, fused::kElementwise)) {
    for (size_t i = 0; i < node.inputs().size(); ++i) builder.bind(node.input(i), i);
    return builder.add(node) ? std::optional(builder.take()) : std::nullopt;
  }
  const Definition definition = definition_of(node);
  for (size_t i = 0; i < definition.inputs.size(); ++i) builder.bind(definition.inputs[i], i);
  const std::vector<Node*> members = definition.graph->nodes();
  if (members.empty() || definition.graph->outputs() != members.back()->outputs()) return std::nullopt;
  for (const Node* member : members) {
    if (!builder.add(*member)) return std::nullopt;
  }
  return builder.take();
}

}  // namespace tenspeed::cpu
