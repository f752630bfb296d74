#include "quantize/samples.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/convert.h"
#include "session/check_feed.h"

namespace tenspeed::quantize {
namespace {

template <class Float>
void require_finite(const Tensor& tensor, const std::string& input) {
  const std::span<const Float> elements = tensor.span<Float>();
  const auto found = std::ranges::find_if(elements, [](Float element) { return !std::isfinite(element); });
  if (found == elements.end()) return;
  Shape index = tensor.shape();
  int64_t rest = found - elements.begin();
  for (size_t axis = index.size(); axis-- > 0; rest /= tensor.shape()[axis]) index[axis] = rest % tensor.shape()[axis];
  fail(ErrorCode::InvalidArgument, "input '{}' must be finite, got {} at {}", input, *found, index);
}

void require_finite(const Value& value, const std::string& input) {
  if (value.kind() == ValueKind::Sequence) {
    for (const Value& item : value.items()) require_finite(item, input);
  } else if (value.is_tensor() && value.dtype() == DType::Float64) {
    require_finite<double>(value.tensor(), input);
  } else if (value.is_tensor() && is_floating(value.dtype())) {
    require_finite<float>(convert(value.tensor(), DType::Float32), input);
  }
}

}  // namespace

StoredValue::StoredValue(const Value& value, TensorStore& store) {
  if (value.is_tensor()) {
    tensor_ = store.keep(value.tensor().clone());
  } else {
    other_ = value.clone();
  }
}

const Port& find_input(const Model& model, std::string_view name) {
  const auto found = std::ranges::find(model.inputs, name, &Port::name);
  if (found != model.inputs.end()) return *found;
  std::vector<std::string> names;
  for (const Port& input : model.inputs) names.push_back(format("'{}' ({})", input.name, input.type));
  fail(ErrorCode::InvalidArgument, "there is no input '{}'; the inputs are {}", name, join(names, ", "));
}

Sample make_sample(const Model& model, std::string name, std::span<const Feed> feeds, TensorStore& store) {
  Sample sample{std::move(name)};
  try {
    for (const Feed& feed : feeds) find_input(model, feed.name);
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const Port& input = model.inputs[i];
      const auto feed = std::ranges::find(feeds, input.name, &Feed::name);
      if (feed == feeds.end()) {
        require(model.defaults[i] || input.type.kind == DeclaredType::Kind::Optional,
                "input '{}' must be {}, got nothing", input.name, input.type);
        sample.inputs.emplace_back(model.defaults[i]);
        continue;
      }
      check_feed(input, feed->value);
      require_finite(feed->value, input.name);
      sample.inputs.emplace_back(feed->value, store);
    }
    // Some may be empty, as a decoder's past is at the start.
    const auto is_empty = [](const Feed& feed) { return feed.value.is_tensor() && feed.value.tensor().size() == 0; };
    if (!feeds.empty() && std::ranges::all_of(feeds, is_empty)) {
      fail(ErrorCode::InvalidArgument, "input '{}' must hold something, got {}", feeds[0].name, feeds[0].value);
    }
  } catch (const Error&) {
    rethrow_at(sample.name);
  }
  return sample;
}

}  // namespace tenspeed::quantize
