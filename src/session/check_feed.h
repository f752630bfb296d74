#pragma once

#include "tenspeed/model_info.h"
#include "tenspeed/value.h"

namespace tenspeed {

/// Throws unless the value has the port's kind, element type, rank and fixed sizes. Named sizes are not compared.
void check_feed(const Port& port, const Value& value);

}  // namespace tenspeed
