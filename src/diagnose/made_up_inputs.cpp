#include "diagnose/made_up_inputs.h"

#include <algorithm>

#include "core/check.h"
#include "core/convert.h"
#include "diagnose/index_range.h"

namespace tenspeed::diagnose {
namespace {

constexpr int64_t kUsualLength = 128;
constexpr int64_t kUsualSampleRate = 16000;

bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

bool holds_tokens(const Port& input) {
  const DeclaredType& type = input.type;
  return is_integer(type.dtype) && type.shape && type.shape->size() == 2 && !mentions(input.name, {"mask"});
}

/// Chooses shapes that fit each other: a batch of one image, second of sound or short text, with no past.
class Shapes {
 public:
  /// What one input's shape says of a named dimension holds for the others too.
  void learn(const Port& input, const Shape& shape) {
    const auto& dims = input.type.shape;
    if (!dims || dims->size() != shape.size()) return;
    if (!tokens_ && holds_tokens(input)) tokens_ = shape.back();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = (*dims)[axis].name;
      if (!name.empty()) sizes_.emplace(name, shape[axis]);
      if (axis > 0 && is_past(name)) past_ = shape[axis];
    }
  }

  Shape make_up(const Port& input) {
    const auto& dims = input.type.shape;
    if (!dims)
      fail(ErrorCode::InvalidArgument, "input '{0}' has no declared shape; give --shape {0}=1x128", input.name);
    Shape shape;
    for (const DeclaredDim& dim : *dims) {
      const auto known = sizes_.find(dim.name);
      shape.push_back(dim.size ? *dim.size : known != sizes_.end() ? known->second : usual_size(input, shape.size()));
      if (!dim.name.empty()) sizes_.emplace(dim.name, shape.back());
    }
    learn(input, shape);
    return shape;
  }

  int64_t tokens() const { return tokens_.value_or(kUsualLength); }
  int64_t past() const { return past_; }

 private:
  static bool is_total(std::string_view dim) {
    return mentions(dim, {"total"}) || (mentions(dim, {"past"}) && mentions(dim, {"+"}));
  }
  static bool is_past(std::string_view dim) { return mentions(dim, {"past"}) && !is_total(dim); }

  int64_t usual_size(const Port& input, size_t axis) const {
    const std::vector<DeclaredDim>& dims = *input.type.shape;
    const std::string& name = dims[axis].name;
    if (axis == 0 || mentions(name, {"batch"})) return 1;
    if (is_total(name)) return past_ + tokens();
    if (is_past(name)) return past_;
    if (dims.size() == 4 && !mentions(input.name, {"past", "mask"})) return axis == 1 && dims[3].size != 3 ? 3 : 224;
    const bool is_recurrent_state = dims.size() == 3 && axis == 1 && dims[0].size > 1;
    if (is_recurrent_state) return 1;
    const bool is_sound = dims.size() == 2 && mentions(input.name, {"input_values", "audio", "wav"});
    return is_sound && is_floating(input.type.dtype) ? kUsualSampleRate : kUsualLength;
  }

  std::map<std::string, int64_t> sizes_;
  std::optional<int64_t> tokens_;
  int64_t past_ = 0;
};

/// The one value that makes sense for all of the input, if its name tells.
std::optional<int64_t> usual_value(const Port& input, const Shape& shape, const Shapes& shapes) {
  const std::string& name = input.name;
  if (mentions(name, {"mask"})) return 1;
  if (shape.size() > 1) return std::nullopt;
  if (input.type.dtype == DType::Bool && mentions(name, {"use_cache"})) return shapes.past() > 0 ? 1 : 0;
  if (is_floating(input.type.dtype) && mentions(name, {"scale", "speed", "temperature"})) return 1;
  if (!is_integer(input.type.dtype)) return std::nullopt;
  if (name == "sr" || mentions(name, {"sample_rate", "sampling_rate"})) return kUsualSampleRate;
  return name.ends_with("lengths") ? std::optional(shapes.tokens()) : std::nullopt;
}

/// Integers are below this. Every table has rows for 0 and 1.
int64_t integer_limit(const Port& input, const Shape& shape, const Graph* graph) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::UInt8 && shape.size() >= 3) return 256;
  if (graph == nullptr || (dtype != DType::Int32 && dtype != DType::Int64)) return 2;
  const auto edge = std::ranges::find(graph->inputs(), input.name, &Edge::name);
  return edge != graph->inputs().end() ? rows_indexed_by(**edge).value_or(2) : 2;
}

Tensor make_up_tensor(const Port& input, const Shape& shape, const Shapes& shapes, const Graph* graph) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::String) return {dtype, shape};
  if (dtype == DType::Complex64 || dtype == DType::Complex128) return Tensor::zeros(dtype, shape);
  Tensor numbers(DType::Float32, shape);
  const std::span<float> elements = numbers.span<float>();
  if (const std::optional<int64_t> value = usual_value(input, shape, shapes)) {
    std::ranges::fill(elements, static_cast<float>(*value));
  } else if (is_integer(dtype) && !shape.empty() && mentions(input.name, {"position_ids", "cache_position"})) {
    for (int64_t i = 0; i < numbers.size(); ++i) elements[i] = static_cast<float>(shapes.past() + i % shape.back());
  } else {
    const int64_t limit = std::min<int64_t>(integer_limit(input, shape, graph), 1 << 24);
    uint32_t state = 1;
    for (float& number : elements) {
      state = state * 1664525 + 1013904223;  // a linear congruential generator, the same on every machine
      const int64_t bits = state >> 8;
      number = is_floating(dtype) ? static_cast<float>(bits) * 0x1p-23F - 1 : static_cast<float>(bits * limit >> 24);
    }
  }
  return convert(numbers, dtype);
}

}  // namespace

Inputs make_up_inputs(const std::vector<Port>& required, const std::vector<Port>& overridable, Inputs given,
                      const InputShapes& shapes, const Graph* graph) {
  Shapes chooser;
  std::vector<std::pair<const Port*, Shape>> wanted;
  for (const std::vector<Port>* ports : {&required, &overridable}) {
    for (const Port& input : *ports) {
      const auto value = given.find(input.name);
      if (value != given.end() && value->second.is_tensor()) chooser.learn(input, value->second.tensor().shape());
      const auto shape = shapes.find(input.name);
      if (shape == shapes.end()) continue;
      require(input.type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, not a tensor", input.name, input.type);
      require(value == given.end(), "input '{}' is given twice", input.name);
      chooser.learn(input, wanted.emplace_back(&input, shape->second).second);
    }
  }
  // A mask's length follows from that of the tokens.
  for (const bool tokens : {true, false}) {
    for (const Port& input : required) {
      if (holds_tokens(input) != tokens || input.type.kind == DeclaredType::Kind::Optional) continue;
      if (given.contains(input.name) || shapes.contains(input.name)) continue;
      require(input.type.kind == DeclaredType::Kind::Tensor, "input '{}' is {}, which cannot be made up; give --input",
              input.name, input.type);
      wanted.emplace_back(&input, chooser.make_up(input));
    }
  }
  for (const auto& [input, shape] : wanted) given.emplace(input->name, make_up_tensor(*input, shape, chooser, graph));
  return given;
}

std::vector<Feed> as_feeds(const Inputs& inputs) {
  std::vector<Feed> feeds;
  for (const auto& [name, value] : inputs) feeds.push_back({name, value});
  return feeds;
}

}  // namespace tenspeed::diagnose
