#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/mapped_file.h"

namespace tenspeed::onnx {

/// Finds the tensors that a model keeps in other files, and maps each file once.
class ExternalData {
 public:
  struct Range {
    std::shared_ptr<const MappedFile> file;
    std::string_view bytes;
    bool outlives_load = false;
  };

  static ExternalData beside(const std::string& model_path);
  /// With an empty name, all external data is refused.
  static ExternalData in_folder(const std::string& folder);

  /// Makes the location mean these bytes instead of a file.
  void substitute(const std::string& location, Range range) { substitutes_[location] = std::move(range); }

  /// `entries` are the tensor's external_data messages, and `size` is the bytes that its type and shape need.
  Range find(std::span<const std::string_view> entries, uint64_t size);

  std::shared_ptr<const MappedFile> open(const std::string& location) const;
  /// Those that have been opened, here or in a copy, in order.
  std::vector<std::string> locations() const;

 private:
  using Files = std::map<std::string, std::shared_ptr<const MappedFile>>;

  bool may_read(const std::string& real_file) const;

  std::string folder_;
  std::string model_path_;
  std::map<std::string, Range> substitutes_;
  // By location and by real path, which never clash: one is relative and the other absolute.
  std::shared_ptr<Files> files_ = std::make_shared<Files>();
};

}  // namespace tenspeed::onnx
