#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace tenspeed {

namespace detail {

// Only this function sees all of fmt, which keeps every other file quick to compile.
std::string vformat(std::string_view pattern, fmt::format_args arguments);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); } && !std::is_arithmetic_v<T>) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class... Args>
std::string format_printable(std::string_view pattern, const Args&... arguments) {
  return detail::vformat(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

/// fmt's syntax. An argument may be of any type that has a `to_string`.
template <class... Args>
std::string format(std::string_view pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += format("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace tenspeed
