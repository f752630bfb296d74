#include "session/shape_ranges.h"

#include <algorithm>

#include "core/check.h"
#include "graph/type_info.h"
#include "session/check_feed.h"

namespace tenspeed {

void check_ranges(std::span<const ShapeRange> ranges, const std::vector<Port>& inputs) {
  for (const ShapeRange& range : ranges) {
    const auto input = std::ranges::find(inputs, range.input, &Port::name);
    if (input == inputs.end()) {
      std::vector<std::string> names;
      for (const Port& port : inputs) names.push_back(format("'{}'", port.name));
      fail(ErrorCode::InvalidArgument, "the profile names '{}', but the inputs are {}", range.input, join(names, ", "));
    }
    try {
      for (const Shape& shape : {range.least, range.usual, range.most})
        check_feed(*input, Tensor::borrow(type_of(input->type).dtype, shape, nullptr));
    } catch (...) {
      rethrow_at("the profile");
    }
  }
}

void check_within(std::span<const ShapeRange> ranges, std::span<const Feed> feeds) {
  for (const ShapeRange& range : ranges) {
    const auto feed = std::ranges::find(feeds, range.input, &Feed::name);
    if (feed == feeds.end() || !feed->value.is_tensor()) continue;
    const Shape& shape = feed->value.tensor().shape();
    require(std::ranges::equal(range.least, shape, std::less_equal()) &&
                std::ranges::equal(shape, range.most, std::less_equal()),
            "input '{}' has the shape {}, outside the profile's range from {} to {}", range.input, shape, range.least,
            range.most);
  }
}

std::optional<std::vector<Feed>> trial_feeds(std::span<const ShapeRange> ranges, Shape ShapeRange::*which,
                                             const std::vector<Port>& inputs) {
  std::vector<Feed> feeds;
  for (const Port& input : inputs) {
    const TypeInfo type = type_of(input.type);
    std::optional<Shape> shape = type.dims ? to_shape(*type.dims) : std::nullopt;
    if (const auto range = std::ranges::find(ranges, input.name, &ShapeRange::input); range != ranges.end())
      shape = *range.*which;
    if (!shape || type.dtype == DType::Undefined) return std::nullopt;
    feeds.push_back({input.name, Tensor::zeros(type.dtype, *shape)});
  }
  return feeds;
}

}  // namespace tenspeed
