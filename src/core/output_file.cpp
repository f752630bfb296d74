#include "core/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/check.h"

namespace tenspeed {

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  require(!path_.empty() && path_.find('\0') == std::string::npos, "expected a path to write to, got '{}'", path_);
  struct stat old {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  require(!replaces || S_ISREG(old.st_mode), "{}: expected a file to write, got {}", path_,
          S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");

  static std::atomic<uint64_t> counter = 0;
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  do {
    temporary_ = format("{}.tenspeed-{}-{}.tmp", folder, getpid(), counter++);
    stream_ = std::fopen(temporary_.c_str(), "wbxe");
  } while (stream_ == nullptr && errno == EEXIST);
  if (stream_ == nullptr) fail_to_write();
  if (replaces) fchmod(fileno(stream_), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail_to_write();
}

void OutputFile::flush() {
  if (std::fflush(stream_) != 0) fail_to_write();
}

void OutputFile::commit() {
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail_to_write();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void OutputFile::fail_to_write() const {
  const int error = errno;
  if (error == ENOENT) fail(ErrorCode::NoSuchFile, "{}: cannot write the file: its folder does not exist", path_);
  fail(ErrorCode::Fail, "{}: cannot write the file: {}", path_, std::generic_category().message(error));
}

}  // namespace tenspeed
