#include "cache/settings.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "core/check.h"
#include "core/parse_real.h"

namespace tenspeed::cache {
namespace {

constexpr uint64_t kDefaultBytes = uint64_t{10} << 30;

struct Setting {
  std::string source;
  std::string value;
};

Setting look_up(const std::map<std::string, std::string>& config, const char* entry, const char* variable) {
  if (config.contains(entry)) return {format("config entry '{}'", entry), config.at(entry)};
  const char* value = std::getenv(variable);
  return {variable, value != nullptr ? value : ""};
}

uint64_t parse_size(const Setting& setting) {
  if (setting.value.empty()) return kDefaultBytes;
  std::string text = setting.value;
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789."));
  double number = 0;
  const auto [end, error] = parse_real(text.data(), text.data() + digits, number);
  std::string_view unit = std::string_view(text).substr(end - text.data());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(unit[0]);
  if (power != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "IB" ? 2 : 1);
  }
  require(error == std::errc() && (unit.empty() || unit == "B") && number >= 0 && number < 0x1p63,
          "{} must be a size such as 1000000, 500M or 1.5G, got '{}'", setting.source, setting.value);
  return static_cast<uint64_t>(number);
}

/// No shell expands the tilde in a config entry, in a Dockerfile, or after the "=" of a flag.
std::string parse_path(const Setting& setting) {
  const std::string& path = setting.value;
  require(path.find('\0') == std::string::npos, "{} cannot hold a null character", setting.source);
  if (path != "~" && !path.starts_with("~/")) return path;
  const char* home = std::getenv("HOME");
  require(home != nullptr && *home != '\0', "{} is '{}', but HOME is not set", setting.source, path);
  return home + path.substr(1);
}

}  // namespace

std::optional<Folder> configured_folder(const std::map<std::string, std::string>& config) {
  const Setting path = look_up(config, kFolderEntry, "TENSPEED_CACHE_DIR");
  if (path.value.empty()) return std::nullopt;
  return Folder(parse_path(path), parse_size(look_up(config, kSizeEntry, "TENSPEED_CACHE_MAX_SIZE")));
}

}  // namespace tenspeed::cache
