#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/provider.h"

namespace tenspeed::cuda {

/// Those of both providers.
struct Options {
  bool builds_engine = false;
  int device = 0;
  size_t memory_limit = SIZE_MAX;
  bool rounds_to_powers_of_two = true;
  bool uses_graphs = true;
  bool uses_tf32 = true;
  std::optional<uintptr_t> user_stream;
  size_t workspace_limit = size_t{1} << 30;
  /// Times the candidates for each new shape of a convolution.
  bool searches_convolutions = false;

  // The engine builder's.
  bool uses_fp16 = false;
  int effort = 3;
  std::optional<std::string> engine_folder;
  std::string engine_prefix = "tenspeed";
  std::optional<std::string> timing_folder;
  std::vector<ShapeRange> profile;

  /// As they were given, for errors.
  std::string text;
};

/// Throws InvalidArgument, naming the option.
Options parse_options(const ProviderChoice& choice);

}  // namespace tenspeed::cuda
