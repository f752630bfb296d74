#pragma once

#include <span>
#include <vector>

#include "runtime/provider.h"
#include "tenspeed/session.h"

namespace tenspeed {

/// Throws unless each range names an input and fits its declaration.
void check_ranges(std::span<const ShapeRange> ranges, const std::vector<Port>& inputs);

/// Throws if a feed lies outside its range.
void check_within(std::span<const ShapeRange> ranges, std::span<const Feed> feeds);

/// Zeros for each input, with one of its range's shapes or else its own. Nothing if that leaves a size open.
std::optional<std::vector<Feed>> trial_feeds(std::span<const ShapeRange> ranges, Shape ShapeRange::*which,
                                             const std::vector<Port>& inputs);

}  // namespace tenspeed
