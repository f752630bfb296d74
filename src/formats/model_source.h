#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "formats/onnx/external_data.h"
#include "formats/onnx/overrides.h"
#include "graph/model.h"

namespace tenspeed {

/// A model that is found but not yet read. Whoever looks at it more than once sees the same files each time.
struct ModelSource {
  static ModelSource of_file(const std::string& path);
  static ModelSource of_bytes(std::span<const std::byte> bytes, const std::string& data_folder);

  std::string origin;
  std::shared_ptr<const MappedFile> file;  ///< null for bytes
  std::string_view bytes;
  onnx::ExternalData external_data;
  onnx::Overrides overrides = {};
};

/// As in onnx.h, but errors do not start with the origin.
Model read_onnx(const ModelSource& source);

}  // namespace tenspeed
