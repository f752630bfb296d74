#pragma once

// For kernels that are written in terms of the standard operators.

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/operation.h"
#include "tenspeed/value.h"

namespace tenspeed {

using AttributeList = std::vector<std::pair<std::string, Attribute>>;

/// Runs a standard operator of opset 23. A default-constructed tensor is an omitted input.
std::vector<Value> run_standard(std::string_view type, std::initializer_list<Tensor> inputs, AttributeList attributes,
                                size_t output_count);

/// The same, for one output.
Tensor standard(std::string_view type, std::initializer_list<Tensor> inputs, AttributeList attributes = {});

/// `x + *addend`, or `x` if that is null.
Tensor add_optional(const Tensor& x, const Tensor* addend);

/// `factor * x`, in the type of `x`.
Tensor scale_by(const Tensor& x, float factor);

}  // namespace tenspeed
