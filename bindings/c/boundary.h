#pragma once

// How C++ functions become slots of the table: null pointers and exceptions turn into statuses.

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/check.h"
#include "tenspeed/c_api.h"

namespace tenspeed::c {

constexpr const char* kCpuProvider = "CPUExecutionProvider";

OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept;
/// For a catch block.
OrtStatus* status_of_exception() noexcept;
/// Throws what a status from the user's code says, and releases it. Null is success.
void throw_if_failed(OrtStatus* status);

/// A pointer argument. A function that takes it as a reference or as text has it checked for null.
template <class T>
struct Pointer {
  T* address;

  operator T*() const { return address; }
  operator T&() const {
    require(address != nullptr, "expected a pointer, got null");
    return *address;
  }
  operator std::string_view() const requires std::is_same_v<T, const char> { return &static_cast<T&>(*this); }
};

template <class T>
auto wrap_argument(T argument) {
  if constexpr (std::is_pointer_v<T> && std::is_object_v<std::remove_pointer_t<T>>) {
    return Pointer<std::remove_pointer_t<T>>{argument};
  } else {
    return argument;
  }
}

/// Fills a slot with a lambda that captures nothing.
template <class... Arguments, class Body>
void set(OrtStatus* (*&slot)(Arguments...), Body /*body*/) {
  slot = [](Arguments... arguments) noexcept -> OrtStatus* {
    try {
      Body{}(wrap_argument(arguments)...);
      return nullptr;
    } catch (...) {
      return status_of_exception();
    }
  };
}

template <class... Arguments>
OrtStatus* succeed(Arguments... /*ignored*/) {
  return nullptr;
}

/// Makes slots succeed and do nothing: they tune what Tenspeed lacks, and change no result.
template <class... Slots>
void accept(Slots&... slots) {
  ((slots = succeed), ...);
}

/// Makes slots delete their argument.
template <class... Objects>
void set_releases(void (*&... slots)(Objects*)) {
  ((slots = [](Objects* object) noexcept { delete object; }), ...);
}

template <class T>
std::span<T> array(T* first, size_t count) {
  require(first != nullptr || count == 0, "expected an array of {} elements, got null", count);
  return {first, count};
}

template <class T>
T& not_null(T* pointer) {
  return Pointer<T>{pointer};
}

inline std::string text(const char* characters) { return &not_null(characters); }

/// Gives the number of items in `count` and, unless `buffer` is null, the items, for which `count` must have had room.
template <class T>
void copy_out(std::span<const T> items, T* buffer, size_t& count) {
  const size_t room = count;
  count = items.size();
  if (buffer == nullptr) return;
  require(room >= count, "the buffer must have room for {} elements, got {}", count, room);
  std::copy(items.begin(), items.end(), buffer);
}

/// The null at the end counts.
inline void copy_out(const std::string& string, char* buffer, size_t& count) {
  copy_out(std::span(string.c_str(), string.size() + 1), buffer, count);
}

/// Each of these fills the slots of one subject.
void add_custom_operators(OrtApi& api);
void add_environments(OrtApi& api);
void add_kernel_access(OrtApi& api);
void add_key_value_pairs(OrtApi& api);
void add_memory(OrtApi& api);
void add_providers(OrtApi& api);
void add_runs(OrtApi& api);
void add_session_options(OrtApi& api);
void add_sessions(OrtApi& api);
void add_statuses(OrtApi& api);
void add_type_info(OrtApi& api);
void add_values(OrtApi& api);

const OrtApiBase& api_base();

}  // namespace tenspeed::c
