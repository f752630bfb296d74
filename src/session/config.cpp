#include "session/config.h"

#include "cache/settings.h"
#include "core/check.h"

namespace tenspeed {
namespace {

bool parse_switch(const std::string& key, const std::string& value) {
  if (value == "1" || value == "true" || value == "True") return true;
  require(value == "0" || value == "false" || value == "False", "config entry '{}' must be 0 or 1, got '{}'", key,
          value);
  return false;
}

std::vector<std::string> parse_names(const std::string& value) {
  std::vector<std::string> names;
  for (size_t start = 0; (start = value.find_first_not_of(", ", start)) != std::string::npos;) {
    names.push_back(value.substr(start, value.find_first_of(", ", start) - start));
    start += names.back().size();
  }
  return names;
}

}  // namespace

Config parse_config(const std::map<std::string, std::string>& entries) {
  Config config;
  for (const auto& [key, value] : entries) {
    if (key == "tenspeed.strict" || key == "session.disable_cpu_ep_fallback") {
      config.strict |= parse_switch(key, value);
    } else if (key == "tenspeed.plain_kernels") {
      config.plain_kernels = parse_switch(key, value);
    } else if (key == "tenspeed.isa") {
      config.isa = value;
    } else if (key == "tenspeed.precision") {
      config.precision = cpu::precision_named(value);
    } else if (key == "tenspeed.disable_passes") {
      config.disabled_passes = parse_names(value);
    } else if (key == "session.set_denormal_as_zero") {
      config.flushes_denormals = parse_switch(key, value);
    } else if (key == "session.optimized_model_external_initializers_file_name" ||
               (key == "ep.context_enable" && parse_switch(key, value))) {
      fail(ErrorCode::NotImplemented, "config entry '{}' asks for a file that Tenspeed does not write", key);
    } else if (key == "session.save_model_format") {
      require(value == "ONNX" || value == "ORT", "config entry '{}' must be ONNX or ORT, got '{}'", key, value);
      config.saved_format = value;
    } else if (key == kExternalDataEntry) {
      config.external_data_folder = value;
    } else if (key != cache::kFolderEntry && key != cache::kSizeEntry) {
      require(!key.starts_with("tenspeed."),
              "config entry '{}' is unknown; expected tenspeed.strict, tenspeed.plain_kernels, tenspeed.isa, "
              "tenspeed.precision, tenspeed.disable_passes, tenspeed.cache_dir or tenspeed.cache_max_size",
              key);
    }
  }
  return config;
}

}  // namespace tenspeed
