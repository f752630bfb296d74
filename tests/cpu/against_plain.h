#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "cpu/isa.h"
#include "model_builder.h"

namespace tenspeed::testing {

/// Every table that this processor can run, or only the one that the variable TENSPEED_TEST_ISA names. Throws if the
/// processor lacks that one.
std::vector<const cpu::Kernels*> kernels_under_test();

/// Builds `cases` seeded models, and expects of each, for every table under test, the answer of the plain kernels, and
/// the same bits from any number of threads. At least one case must use `kernel`. TENSPEED_TEST_ISA, which is meant for
/// slow emulators, leaves out the threaded runs.
void expect_like_plain(std::string_view kernel, int cases, const std::function<void(ModelBuilder&)>& build,
                       int64_t opset = 21);

/// One of the activations, or none.
Edge* any_activation(ModelBuilder& model, Edge* x);

/// An input of that shape whose memory has its axes in any order, and perhaps gaps.
Edge* strided_input(ModelBuilder& model, const Shape& shape);

}  // namespace tenspeed::testing
