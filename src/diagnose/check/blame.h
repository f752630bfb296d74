#pragma once

#include "diagnose/check/locate.h"
#include "diagnose/check/settings.h"

namespace tenspeed::diagnose {

/// Names the pass, kernel or provider behind the fault, by turning off one thing at a time.
CheckResult::Finding blame(Fault& fault, const Setting& setting);

}  // namespace tenspeed::diagnose
