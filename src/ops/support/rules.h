#pragma once

// Pieces of shape rules.

#include <optional>
#include <string_view>

#include "ops/inference.h"
#include "ops/support/expect.h"

namespace tenspeed {

/// An integer list that older opsets give as an attribute and newer ones as an input. It is empty if there is neither,
/// and there is none if its length is not known.
std::optional<Dims> list_of(const Inference& node, size_t input, std::string_view attribute = {});
/// The same, if all of it is constant.
std::optional<Shape> constant_list_of(const Inference& node, size_t input, std::string_view attribute = {});

/// The one element of an integer input, which may be unknown. `name` is what an error calls the input.
Dim scalar_of(const Inference& node, size_t input, std::string_view name);

/// Throws if one of the dims is known to be negative.
void require_sizes(const Dims& dims, std::string_view what);

/// Counts negative axes from the end. Throws if one is out of range or repeated.
Shape resolve_axes(Shape axes, int64_t rank);
/// 0, 1, ... count - 1.
Shape first_axes(size_t count);

/// The more telling of two dims that are equal in every run that succeeds.
inline Dim merge_equal(const Dim& a, const Dim& b) { return b.is_constant() || a.is_unknown() ? b : a; }

/// For a >= 0 and b > 0.
inline Dim ceil_div(const Dim& a, int64_t b) { return floor_div(a - 1, b) + 1; }

inline Dims unknown_dims(size_t rank) { return Dims(rank, Dim::unknown()); }

/// Gives output 0, whose dims are set, the contents of input 0.
void keep_contents(Inference& node);

/// The type rule of an operator whose attribute "dtype" defaults to the type of input 0.
inline void dtype_attribute_or_input(Inference& node) { node.set_dtype(0, node.op.get_dtype("dtype", node.dtype(0))); }

/// The type rule of an operator whose output is a scalar whatever its inputs are.
template <DType kDType>
void output_is_scalar(Inference& node) {
  node.set_dtype(0, kDType);
  node.set_dims(0, {});
}

/// The type rule of an operator whose outputs may not be tensors.
inline constexpr auto kOutputsAreNotTensors = outputs_are<DType::Undefined>;

}  // namespace tenspeed
