#include "cuda/lowering/recipe.h"

#include <algorithm>

#include "ops/inference.h"

namespace tenspeed::cuda {
namespace {

class RecipeKernel final : public Kernel {
 public:
  explicit RecipeKernel(Recipe recipe) : recipe_(std::move(recipe)) {}

  std::string_view name() const override { return recipe_.name; }
  bool reads(size_t input) const override { return input < recipe_.read_inputs; }
  bool may_decline() const override { return recipe_.accept != nullptr; }
  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    return !recipe_.accept || recipe_.accept(inputs, outputs[0]);
  }
  Layout input_layout(size_t input, Inputs inputs) const override {
    return recipe_.input_layout ? recipe_.input_layout(input, inputs) : Layout::Any;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return recipe_.output_layout; }
  bool works_in_place() const override { return recipe_.works_in_place; }

  std::optional<size_t> updated_input(size_t output) const override {
    if (!recipe_.first_updated_input || output == 0) return std::nullopt;
    return *recipe_.first_updated_input + output - 1;
  }

  std::optional<size_t> concat_axis(Inputs inputs) const override {
    if (!recipe_.concat_axis) return std::nullopt;
    return resolve_axis(*recipe_.concat_axis, static_cast<int64_t>(inputs[0].rank()));
  }

  Launch prepare(Inputs inputs, Outputs outputs, int /*threads*/) const override {
    return recipe_.prepare(Arrays(inputs, outputs));
  }

  void evaluate(std::span<const Value* const> inputs, std::span<Value> outputs, Stream* stream) const override {
    if (!recipe_.evaluate) return Kernel::evaluate(inputs, outputs, stream);
    outputs[0] = recipe_.evaluate(inputs, static_cast<CudaStream&>(*stream));
  }

 private:
  Recipe recipe_;
};

}  // namespace

KernelPtr make_kernel(Recipe recipe) { return std::make_shared<RecipeKernel>(std::move(recipe)); }

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return node.operation.domain.empty() && std::ranges::find(types, node.operation.type) != types.end();
}

bool broadcast_into(Shape& shape, const Shape& other) {
  while (shape.size() < other.size()) shape.insert(shape.begin(), 1);
  for (size_t back = 1; back <= other.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    const int64_t wanted = other[other.size() - back];
    if (size == 1) size = wanted;
    if (size != wanted && wanted != 1) return false;
  }
  return true;
}

Recipe lower(const Node& node, const Lowering& lowering) {
  for (const auto* edges : {&node.inputs(), &node.outputs()}) {
    for (const Edge* edge : *edges) {
      if (edge == nullptr) continue;
      const DType dtype = edge->type.dtype;
      need(dtype != DType::Undefined, "'{}' is not known to be a tensor of one type", edge->name);
      need(dtype != DType::String && dtype != DType::Complex128, "it has no kernel for {}", dtype);
    }
  }
  need(node.output() != nullptr, "its first output is left out");
  for (const auto family :
       {lower_movement, lower_elementwise, lower_convolution, lower_matmul, lower_attention, lower_lines, lower_pool,
        lower_indexing, lower_resampling, lower_sequence_math, lower_selection}) {
    if (std::optional<Recipe> recipe = family(node, lowering)) return std::move(*recipe);
  }
  fail(ErrorCode::NotImplemented, "it has no kernel for {}", node.operation);
}

}  // namespace tenspeed::cuda
