#pragma once

#include "tenspeed/value.h"

namespace tenspeed {

/// A map with the same keys and other values. Unlike `Value::map`, it allocates nothing.
Value with_values(Value map, Tensor values);

}  // namespace tenspeed
