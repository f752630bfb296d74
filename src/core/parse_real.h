#pragma once

#include <charconv>

namespace tenspeed {

/// `std::from_chars` for a double, which libc++ lacks before version 20.
std::from_chars_result parse_real(const char* first, const char* last, double& number);

}  // namespace tenspeed
