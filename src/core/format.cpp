#define FMT_HEADER_ONLY
#include "core/format.h"

#include <fmt/format.h>

namespace tenspeed::detail {

std::string vformat(std::string_view pattern, fmt::format_args arguments) { return fmt::vformat(pattern, arguments); }

}  // namespace tenspeed::detail
