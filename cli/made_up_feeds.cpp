#include <charconv>
#include <map>

#include "core/check.h"
#include "core/convert.h"
#include "feeds.h"

namespace tenspeed::cli {
namespace {

using SizesByName = std::map<std::string, int64_t>;

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view digits = text.substr(start, text.find('x', start) - start);
    int64_t size = -1;
    const bool is_whole = std::from_chars(digits.begin(), digits.end(), size).ptr == digits.end();
    require(is_whole && size >= 0, "a shape must be like 1x3x224x224, got '{}'", text);
    shape.push_back(size);
    start += digits.size() + 1;
  }
  return shape;
}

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

void make_up_feeds(const Session& session, const std::vector<std::string>& shapes, std::vector<Feed>& feeds) {
  for (const std::string& word : shapes) {
    const auto [input, text] = split_assignment(session, word);
    require(input->type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, not a tensor", input->name, input->type);
    for (const Feed& feed : feeds) require(feed.name != input->name, "input '{}' is given twice", input->name);
    feeds.push_back({input->name, make_up_tensor(*input, parse_shape(text))});
  }
  std::map<std::string_view, Value> given;
  for (const Feed& feed : feeds) given.emplace(feed.name, feed.value);
  SizesByName sizes;
  for (const Port& input : session.inputs()) {
    const auto found = given.find(input.name);
    if (found != given.end() && found->second.is_tensor())
      learn_sizes(input.type, found->second.tensor().shape(), sizes);
  }
  for (const Port& input : session.inputs()) {
    if (given.contains(input.name) || input.type.kind == DeclaredType::Kind::Optional) continue;
    require(input.type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, which cannot be made up; give --input",
            input.name, input.type);
    feeds.push_back({input.name, make_up_tensor(input, make_up_shape(input, sizes))});
  }
}

}  // namespace tenspeed::cli
