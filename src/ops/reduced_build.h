#pragma once

// A reduced build puts this before each file of src/ops. The linker then drops all that only other operators and
// element types need.

#include "ops/registry.h"
#include "reduced/kept.h"

namespace tenspeed {

template <class T>
constexpr bool kIsKept = (kKeptDTypes >> static_cast<int>(kDTypeOf<T>) & 1) != 0;

/// Takes the place of the general `dispatch` for a list that has other types.
template <class... Ts, class Kernel>
requires(!(kIsKept<Ts> && ...)) void dispatch(TypeList<Ts...>, DType dtype, Kernel&& kernel) {
  const auto call = [&]<class T>() {
    if constexpr (kIsKept<T>) {
      kernel.template operator()<T>();
    } else {
      fail(ErrorCode::NotImplemented, "{} is missing from this reduced build", dtype);
    }
  };
  const bool found = ((dtype == kDTypeOf<Ts> && (call.template operator()<Ts>(), true)) || ...);
  if (!found) fail(ErrorCode::NotImplemented, "the operator is not defined for {}", dtype);
}

/// The names are literals, so the compiler sees which schemas are never added.
struct KeptOperators {
  OpRegistry& all;

  [[gnu::always_inline]] void add(std::string_view name, const Schema& schema) {
    if (is_kept(name)) all.add(name, schema);
  }
};

}  // namespace tenspeed

#ifdef TENSPEED_REGISTERS_OPERATORS
#define OpRegistry KeptOperators
#endif
