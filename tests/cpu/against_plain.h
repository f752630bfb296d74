#pragma once

#include <functional>
#include <string_view>

#include "model_builder.h"

namespace tenspeed::testing {

/// Builds `cases` seeded models, and expects of each, for every instruction set that this processor has, the answer of
/// the plain kernels, and the same bits from any number of threads. At least one case must use `kernel`.
void expect_like_plain(std::string_view kernel, int cases, const std::function<void(ModelBuilder&)>& build,
                       int64_t opset = 21);

/// One of the activations, or none.
Edge* any_activation(ModelBuilder& model, Edge* x);

/// An input of that shape whose memory has its axes in any order, and perhaps gaps.
Edge* strided_input(ModelBuilder& model, const Shape& shape);

}  // namespace tenspeed::testing
