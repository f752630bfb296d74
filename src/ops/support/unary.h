#pragma once

#include <string_view>

#include "core/numeric_cast.h"
#include "ops/registry.h"

namespace tenspeed {

/// Sets each element of the output to `function` of that of input 0.
template <class Types, class Function>
void map_elements(Call& call, Types types, Function function) {
  const Tensor& input = call.input(0);
  dispatch(types, input.dtype(), [&]<class T>() {
    const T* x = input.data<T>();
    T* y = call.output().data<T>();
    for (int64_t i = 0, size = input.size(); i < size; ++i) y[i] = numeric_cast<T>(function(x[i]));
  });
}

inline Schema unary(int64_t since, std::string_view attributes, void (*compute)(Call&)) {
  return {.since = since, .attributes = attributes, .shapes = same_dims_as_input, .compute = compute, .widen = true};
}

/// An operator without attributes that applies a function, which captures nothing, to each element.
template <class... Ts, class Function>
Schema unary(int64_t since, TypeList<Ts...> /*types*/, Function /*function*/) {
  return unary(since, "", [](Call& call) { map_elements(call, TypeList<Ts...>(), Function()); });
}

}  // namespace tenspeed
