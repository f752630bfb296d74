#pragma once

#include <string>
#include <string_view>

#include "diagnose/explain/explanation.h"

namespace tenspeed::diagnose {

/// One page that needs no other file.
std::string to_html(const Explanation& explanation);

/// The page before and after its data. The build writes them, from the files in page/.
extern const std::string_view kPageStart;
extern const std::string_view kPageEnd;

}  // namespace tenspeed::diagnose
