#pragma once

#include <cstdint>

#include "core/check.h"
#include "tenspeed/dtype.h"

namespace tenspeed {

template <class... Ts>
struct TypeList {};

template <class... As, class... Bs>
constexpr TypeList<As..., Bs...> operator|(TypeList<As...>, TypeList<Bs...>) {
  return {};
}

// The 16-bit floats reach kernels as float, through `Schema::widen`.
constexpr TypeList<float, double> kFloats;
constexpr TypeList<int8_t, int16_t, int32_t, int64_t> kSignedInts;
constexpr TypeList<uint8_t, uint16_t, uint32_t, uint64_t> kUnsignedInts;
constexpr TypeList<bool> kBool;
constexpr auto kInts = kSignedInts | kUnsignedInts;
constexpr auto kNumbers = kFloats | kInts;

/// Calls `kernel.operator()<T>()` with the C++ type of `dtype`, and throws if that is not in the list:
/// `dispatch(kFloats, x.dtype(), [&]<class T>() { ... })`.
template <class... Ts, class Kernel>
void dispatch(TypeList<Ts...>, DType dtype, Kernel&& kernel) {
  const bool found = ((dtype == kDTypeOf<Ts> && (kernel.template operator()<Ts>(), true)) || ...);
  if (!found) fail(ErrorCode::NotImplemented, "the operator is not defined for {}", dtype);
}

}  // namespace tenspeed
