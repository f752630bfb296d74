#include "diagnose/made_up_inputs.h"

#include "core/check.h"
#include "core/convert.h"

namespace tenspeed::diagnose {
namespace {

using SizesByName = std::map<std::string, int64_t>;

// What one input's shape says of a named dimension holds for the others too.
void learn_sizes(const DeclaredType& type, const Shape& shape, SizesByName& sizes) {
  if (!type.shape || type.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const DeclaredDim& dim = (*type.shape)[axis];
    if (!dim.name.empty()) sizes.emplace(dim.name, shape[axis]);
  }
}

// A batch of one: an image where there are four axes, else a short text.
int64_t usual_size(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank == 4) return axis == 1 ? 3 : 224;
  return 128;
}

Shape make_up_shape(const Port& input, SizesByName& sizes) {
  const auto& dims = input.type.shape;
  if (!dims) fail(ErrorCode::InvalidArgument, "input '{0}' has no declared shape; give --shape {0}=1x128", input.name);
  Shape shape;
  for (const DeclaredDim& dim : *dims) {
    const int64_t size = dim.size.value_or(usual_size(shape.size(), dims->size()));
    shape.push_back(dim.size || dim.name.empty() ? size : sizes.emplace(dim.name, size).first->second);
  }
  return shape;
}

// Integers are 0 or 1, which every table of embeddings has rows for.
Tensor make_up_tensor(const Port& input, const Shape& shape) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::String) return {dtype, shape};
  if (dtype == DType::Complex64 || dtype == DType::Complex128) return Tensor::zeros(dtype, shape);
  const bool is_mask = input.name.find("mask") != std::string::npos;
  Tensor numbers(DType::Float32, shape);
  uint32_t state = 1;
  for (float& number : numbers.span<float>()) {
    state = state * 1664525 + 1013904223;  // a linear congruential generator, the same on every machine
    const float uniform = static_cast<float>(state >> 8) * 0x1p-23F - 1;
    number = is_mask ? 1 : is_floating(dtype) ? uniform : static_cast<float>(uniform > 0);
  }
  return convert(numbers, dtype);
}

}  // namespace

Inputs make_up_inputs(const std::vector<Port>& required, const std::vector<Port>& overridable, Inputs given,
                      const InputShapes& shapes, const Graph* /*graph*/) {
  for (const std::vector<Port>* ports : {&required, &overridable}) {
    for (const Port& input : *ports) {
      const auto shape = shapes.find(input.name);
      if (shape == shapes.end()) continue;
      require(input.type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, not a tensor", input.name, input.type);
      require(!given.contains(input.name), "input '{}' is given twice", input.name);
      given.emplace(input.name, make_up_tensor(input, shape->second));
    }
  }
  SizesByName sizes;
  for (const Port& input : required) {
    const auto found = given.find(input.name);
    if (found != given.end() && found->second.is_tensor())
      learn_sizes(input.type, found->second.tensor().shape(), sizes);
  }
  for (const Port& input : required) {
    if (given.contains(input.name) || input.type.kind == DeclaredType::Kind::Optional) continue;
    require(input.type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, which cannot be made up; give --input",
            input.name, input.type);
    given.emplace(input.name, make_up_tensor(input, make_up_shape(input, sizes)));
  }
  return given;
}

std::vector<Feed> as_feeds(const Inputs& inputs) {
  std::vector<Feed> feeds;
  for (const auto& [name, value] : inputs) feeds.push_back({name, value});
  return feeds;
}

}  // namespace tenspeed::diagnose
