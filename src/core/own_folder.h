#pragma once

#include <string>

namespace tenspeed {

/// The folder of the program or shared library that holds this code, or "" where that cannot be known.
std::string own_folder();

}  // namespace tenspeed
