#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace tenspeed {

/// Writes to a temporary beside the target, which takes the target's place on `commit`. So nobody sees half a file,
/// and a mapping of the old one stays good. Without a commit, nothing is left behind. Errors start with the path.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Reports a full disk now, for a file that is committed along with another.
  void flush();
  /// Waits until the bytes are on the disk.
  void sync();
  /// Gives the file a second name, which must be free. Returns false where the file system cannot.
  bool link_as(const std::string& path) const;
  void commit();

  /// Removes the file if it is the temporary of a writer that has died. The folder ends with a slash.
  static void remove_if_abandoned(const std::string& folder, const std::string& name);

 private:
  bool claim_temporary();
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string temporary_;  // empty once committed
  std::FILE* stream_ = nullptr;
  int lock_ = -1;  // a descriptor that keeps the temporary locked until it has its name
};

}  // namespace tenspeed
