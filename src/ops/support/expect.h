#pragma once

// Checks for shape rules. `name` is what an error calls the input. An omitted input passes them all.

#include <initializer_list>
#include <string_view>

#include "ops/inference.h"

namespace tenspeed {

void expect_dtype(const Inference& node, size_t input, std::string_view name, std::initializer_list<DType> allowed);
/// A float of 16, 32 or 64 bits.
void expect_float(const Inference& node, size_t input, std::string_view name);
/// Inputs 0 to `last` are all of one such type.
void expect_same_floats(const Inference& node, size_t last = Arity::kAny);

void expect_rank(const Inference& node, size_t input, std::string_view name, int64_t rank);
void expect_least_rank(const Inference& node, size_t input, std::string_view name, int64_t rank);
/// An unknown dim in `expected` matches any size.
void expect_dims(const Inference& node, size_t input, std::string_view name, const Dims& expected);
void expect_one_element(const Inference& node, size_t input, std::string_view name);
/// The input can be broadcast to `target` without changing that.
void expect_broadcasts_to(const Inference& node, size_t input, std::string_view name, const Dims& target);

/// `total / parts`. Throws if `parts` is not positive, or is known not to divide `total`, which `name` describes.
Dim divide_evenly(const Dim& total, const Dim& parts, std::string_view name);

/// The position in `choices` of a string attribute, whose default is the first of them.
size_t choice_index(const Operation& operation, std::string_view name, std::initializer_list<std::string_view> choices);

/// The same, for an enum that lists the choices in that order.
template <class Enum>
Enum get_choice(const Operation& operation, std::string_view name, std::initializer_list<std::string_view> choices) {
  return static_cast<Enum>(choice_index(operation, name, choices));
}

}  // namespace tenspeed
