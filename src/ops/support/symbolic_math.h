#pragma once

// The integer operators on tracked contents. Unlike Dim's own arithmetic they never throw: where the kernel would wrap
// or fail, the result is unknown.

#include "graph/dim.h"

namespace tenspeed::symbolic {

Dim add(const Dim& a, const Dim& b);
Dim subtract(const Dim& a, const Dim& b);
Dim multiply(const Dim& a, const Dim& b);
/// Rounds towards zero.
Dim divide(const Dim& a, const Dim& b);
/// Known only where the signs make `fmod` irrelevant.
Dim remainder(const Dim& a, const Dim& b);
Dim minimum(const Dim& a, const Dim& b);
Dim maximum(const Dim& a, const Dim& b);

// These give 0, 1 or unknown.
Dim equal(const Dim& a, const Dim& b);
Dim less(const Dim& a, const Dim& b);
Dim greater(const Dim& a, const Dim& b);
Dim less_or_equal(const Dim& a, const Dim& b);
Dim greater_or_equal(const Dim& a, const Dim& b);
Dim logical_not(const Dim& x);

}  // namespace tenspeed::symbolic
