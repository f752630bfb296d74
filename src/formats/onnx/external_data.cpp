#include "formats/onnx/external_data.h"

#include <charconv>

#include "core/check.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/foreign_file.h"

namespace tenspeed::onnx {
namespace {

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

bool is_inside(const std::string& file, const std::string& folder) {
  return file.starts_with(folder.ends_with('/') ? folder : folder + '/');
}

// Hugging Face's cache links to blobs/HASH, or to blobs/PREFIX/HASH where repositories share a file.
bool is_cached_blob(const std::string& file) {
  const std::string folder = folder_of(file);
  return folder.ends_with("/blobs") || folder_of(folder).ends_with("/blobs");
}

uint64_t parse_count(std::string_view key, std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::InvalidGraph, "the {} of external data must be a count of bytes, got '{}'", key, text);
  }
  return count;
}

}  // namespace

ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data = in_folder(folder_of(model_path));
  data.model_path_ = model_path;
  return data;
}

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  data.folder_ = folder;
  return data;
}

ExternalData::Range ExternalData::find(std::span<const std::string_view> entries, uint64_t size) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;
  for (const std::string_view entry : entries) {
    const auto [key, value] = read_entry(entry);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    if (key == "length") length = parse_count(key, value);
  }
  if (length != 0 && length != size) {
    fail(ErrorCode::InvalidGraph, "its type and shape need {} bytes, but its external data has the length {}", size,
         length);
  }
  const auto substitute = substitutes_.find(location.starts_with("./") ? location.substr(2) : location);
  const bool is_file = substitute == substitutes_.end();
  std::shared_ptr<const MappedFile> file = is_file ? open(location) : substitute->second.file;
  const std::string_view bytes = is_file ? file->bytes() : substitute->second.bytes;
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail(ErrorCode::InvalidGraph, "external data '{}' is too short: expected {} bytes at offset {}, got {}", location,
         size, offset, is_lfs_pointer(bytes) ? std::string(kLfsPointer) : format("a file of {} bytes", bytes.size()));
  }
  return {std::move(file), bytes.substr(offset, size), is_file};
}

std::shared_ptr<const MappedFile> ExternalData::open(const std::string& location) const {
  if (folder_.empty()) {
    fail(ErrorCode::InvalidArgument,
         "its external data '{}' cannot be found from bytes alone; load the model from its path", location);
  }
  if (location.empty() || location.starts_with('/') || location.find('\0') != std::string::npos ||
      ('/' + location + '/').find("/../") != std::string::npos) {
    fail(ErrorCode::InvalidGraph, "external data must be a relative path inside the model's folder, got '{}'",
         location);
  }
  std::shared_ptr<const MappedFile>& file = (*files_)[location];
  if (file) return file;

  const std::string real_file = real_path(folder_ + '/' + location);
  if (!may_read(real_file)) {
    fail(ErrorCode::InvalidGraph, "external data must lie inside the model's folder, but '{}' is a link to {}",
         location, real_file);
  }
  std::shared_ptr<const MappedFile>& shared = (*files_)[real_file];
  if (!shared) shared = std::make_shared<const MappedFile>(real_file);
  return file = shared;
}

std::vector<std::string> ExternalData::locations() const {
  std::vector<std::string> locations;
  for (const auto& [name, file] : *files_) {
    if (file && !name.starts_with('/')) locations.push_back(name);
  }
  return locations;
}

bool ExternalData::may_read(const std::string& real_file) const {
  if (is_inside(real_file, real_path(folder_))) return true;
  if (model_path_.empty()) return false;
  const std::string real_model = real_path(model_path_);
  return is_inside(real_file, folder_of(real_model)) || (is_cached_blob(real_model) && is_cached_blob(real_file));
}

}  // namespace tenspeed::onnx
