#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenspeed/session.h"

// A `source` is JSON text, or else the path of a file of it.

namespace tenspeed::cli {

/// Plain lists and scalars take the declared type.
Value read_json_value(const std::string& source, const DeclaredType& type);

/// Reads an object of values by name. `find_input` gives the port for a name, or throws.
std::vector<Feed> read_json_feeds(const std::string& source,
                                  const std::function<const Port&(const std::string&)>& find_input);

}  // namespace tenspeed::cli
