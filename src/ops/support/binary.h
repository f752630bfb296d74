#pragma once

#include <cstdint>

#include "ops/registry.h"

namespace tenspeed {

/// Writes `count` results from two strided rows. `y` may be `a`.
using BinaryRow = void (*)(const void* a, int64_t a_step, const void* b, int64_t b_step, void* y, int64_t count);

template <class A, class B, class Function>
void binary_row(const void* a, int64_t a_step, const void* b, int64_t b_step, void* y, int64_t count) {
  const auto* left = static_cast<const A*>(a);
  const auto* right = static_cast<const B*>(b);
  auto* result = static_cast<decltype(Function()(*left, *right))*>(y);
  for (int64_t i = 0; i < count; ++i) result[i] = Function()(left[i * a_step], right[i * b_step]);
}

/// The row kernel of a function that captures nothing and takes two elements of `dtype`.
template <class... Ts, class Function>
BinaryRow row_for(TypeList<Ts...> types, DType dtype, Function /*function*/) {
  BinaryRow row = nullptr;
  dispatch(types, dtype, [&]<class T>() { row = binary_row<T, T, Function>; });
  return row;
}

/// Applies the row kernel with broadcasting. `y` is not empty, and may be `a`.
void combine(const Operation& operation, const Tensor& a, const Tensor& b, Tensor& y, BinaryRow row);

/// Folds all inputs, from the left, into the output.
void combine_inputs(Call& call, BinaryRow row);

template <class Types, class Function>
void combine_inputs(Call& call, Types types, Function function) {
  combine_inputs(call, row_for(types, call.input(0).dtype(), function));
}

/// Gives output 0 the dims that all inputs broadcast to.
void broadcast_dims(Inference& node);
/// The same for inputs that must have one type.
void broadcast_same_dtype(Inference& node);

/// Gives output 0, whose dims are set, the contents that `function` makes of those of all inputs. Results that the
/// output's type may not hold become unknown.
void combine_contents(Inference& node, Dim (*function)(const Dim&, const Dim&));

template <Dim (*kFunction)(const Dim&, const Dim&)>
void broadcast_with_contents(Inference& node) {
  broadcast_same_dtype(node);
  combine_contents(node, kFunction);
}

/// The dim if an integer of that type is sure to hold it, and otherwise an unknown one.
Dim if_it_fits(const Dim& dim, DType dtype);

/// An operator that applies a function, which captures nothing, to two inputs of one type.
template <class... Ts, class Function>
Schema binary(int64_t since, TypeList<Ts...> /*types*/, Function /*function*/,
              void (*shapes)(Inference&) = broadcast_same_dtype) {
  return {.since = since,
          .inputs = {2},
          .attributes = since < 7 ? "axis broadcast" : "",
          .shapes = shapes,
          .compute = [](Call& call) { combine_inputs(call, TypeList<Ts...>(), Function()); },
          .widen = true};
}

}  // namespace tenspeed
