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
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string temporary_;  // empty once committed
  std::FILE* stream_ = nullptr;
};

}  // namespace tenspeed
