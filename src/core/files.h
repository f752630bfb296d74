#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenspeed {

/// What the system knows of a file without reading it. Times are nanoseconds since 1970.
struct FileStatus {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  ///< which a program may set
  int64_t changed = 0;   ///< which only the system sets, at any change

  bool operator==(const FileStatus&) const = default;
};

/// Nothing unless the path leads to a regular file.
std::optional<FileStatus> status_of(const std::string& path);
/// The same for an open file.
std::optional<FileStatus> status_of(int descriptor);

/// The clock of file times.
int64_t nanoseconds_since_1970();

/// Does nothing where that is not allowed.
void set_modified_time(const std::string& path, int64_t nanoseconds);

/// The names of the regular files in it, without links; none if there is no such folder.
std::vector<std::string> files_in(const std::string& folder);

/// Makes the folders above it too.
void make_folder(const std::string& folder);

/// The room that is left on the folder's disk.
uint64_t free_bytes(const std::string& folder);

/// A file that is gone already is no error.
void remove_file(const std::string& path);

}  // namespace tenspeed
