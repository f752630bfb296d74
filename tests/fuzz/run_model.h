#pragma once

#include <cstdint>
#include <string_view>

#include "tenspeed/options.h"

namespace tenspeed::fuzz {

/// How a model is run. Its version number says so, which makes a finding one plain ONNX file.
struct Settings {
  /// How much the declarations of the feeds tell.
  enum class Declared : uint8_t { Sizes, Rank, Dtype };
  static constexpr int64_t kCount = 3 * 8;

  explicit Settings(int64_t version);

  Declared declared;
  SessionOptions options;
};

enum class Outcome : uint8_t { Refused, Failed, Ran };

/// Loads the model and runs it twice under a Watchdog. Inputs without a default get something of their type.
Outcome run_model(std::string_view bytes);

}  // namespace tenspeed::fuzz
