#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cache/folder.h"

namespace tenspeed::cache {

constexpr const char* kFolderEntry = "tenspeed.cache_dir";
constexpr const char* kSizeEntry = "tenspeed.cache_max_size";

/// The folder that the config entries name, or else the environment; nothing if the cache is off. Throws on a bad
/// value.
std::optional<Folder> configured_folder(const std::map<std::string, std::string>& config);

}  // namespace tenspeed::cache
