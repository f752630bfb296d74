#pragma once

#include <map>
#include <string>
#include <vector>

#include "cpu/cpu_provider.h"

namespace tenspeed {

constexpr const char* kExternalDataEntry = "session.model_external_initializers_file_folder_path";

/// The config entries that the engine knows, but for the cache's.
struct Config {
  bool strict = false;
  bool plain_kernels = false;
  bool flushes_denormals = false;
  std::string isa;
  cpu::Precision precision = cpu::Precision::Fp32;
  std::vector<std::string> disabled_passes;
  std::string external_data_folder;
  std::string saved_format;  ///< "ONNX", "ORT", or empty to go by the path
};

/// Throws on a bad value, and on an unknown key that starts with "tenspeed.". Other keys are ONNX Runtime's hints.
Config parse_config(const std::map<std::string, std::string>& entries);

}  // namespace tenspeed
