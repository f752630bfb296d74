#pragma once

// Makes what shows a fault as small as it can be, within a bounded number of tries.

#include "diagnose/check/locate.h"

namespace tenspeed::diagnose {

/// The fault lies in these nodes of the record's graph. Where they hold several, the first is kept.
Fault with_fewest_nodes(Fault fault, const Record& record, NodeList nodes, bool fixes_sizes,
                        const SessionOptions& options, const std::function<void()>& tick);

/// Crops the inputs and weights for as long as the result `shows_fault`. One that throws an Error does not.
Example with_smallest_sizes(Example example, const std::function<bool(const Example&)>& shows_fault);

}  // namespace tenspeed::diagnose
