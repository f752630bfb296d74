#pragma once

#include <string>

namespace tenspeed {

/// The system's handle for the library, which stays loaded. Errors start with the path.
void* open_shared_library(const std::string& path);

/// With a null library, looks in the program and all that it has loaded. Throws if there is no such symbol.
void* find_symbol(void* library, const std::string& name);

}  // namespace tenspeed
