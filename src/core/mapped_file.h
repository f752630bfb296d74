#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/files.h"

namespace tenspeed {

/// A file's bytes, read-only, which the system loads as they are touched.
class MappedFile {
 public:
  /// Errors start with the path. The code is NoSuchFile where the path names no regular file.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data_, size_}; }
  const std::string& path() const { return path_; }
  /// As it was when the file was opened.
  const FileStatus& status() const { return status_; }

  /// Gives back the memory under a part of `bytes`. Reading it again brings it back.
  void drop_pages(std::string_view part) const;
  /// Maps a part of `bytes` in one go, which is quicker than a fault for each few pages.
  void load_pages(std::string_view part) const;
  /// For a file that is read over and over. Not every system can do it.
  void prefer_huge_pages() const;

 private:
  void advise(std::string_view part, int advice) const;

  std::string path_;
  FileStatus status_;
  char* data_ = nullptr;
  size_t size_ = 0;
};

/// The absolute path with every link followed. Throws NoSuchFile if there is nothing at the path.
std::string real_path(const std::string& path);

}  // namespace tenspeed
