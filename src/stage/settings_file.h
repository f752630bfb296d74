#pragma once

#include <string>
#include <string_view>

#include "tenspeed/settings.h"

namespace tenspeed::stage {

/// As `Settings::from_path`, for a file that must name its model.
Settings read_stage_settings(const std::string& path);

/// Text that reads back as the same settings. It leaves out the rarer keys where they have their defaults.
std::string to_toml(const Settings& settings);

/// As the file spells them.
std::string_view name_of(Backend backend);
std::string_view name_of(OptimizationLevel level);

/// Starting at the working directory, or at the home folder after "~/".
std::string full_path(const std::string& path);

}  // namespace tenspeed::stage
