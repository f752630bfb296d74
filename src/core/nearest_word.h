#pragma once

#include <span>
#include <string_view>

namespace tenspeed {

/// The choice that was most likely meant. There must be one at least.
std::string_view nearest_word(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace tenspeed
