#include "core/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/files.h"

namespace tenspeed {
namespace {

constexpr std::string_view kPrefix = ".tenspeed-";
constexpr std::string_view kSuffix = ".tmp";

bool is_temporary(std::string_view name) {
  if (!name.starts_with(kPrefix)) return false;
  const size_t end = name.find_first_not_of("0123456789-", kPrefix.size());
  return end != std::string_view::npos && name.substr(end) == kSuffix;
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  require(!path_.empty() && path_.find('\0') == std::string::npos, "expected a path to write to, got '{}'", path_);
  struct stat old {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  require(!replaces || S_ISREG(old.st_mode), "{}: expected a file to write, got {}", path_,
          S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");

  static std::atomic<uint64_t> counter = 0;
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  do {
    temporary_ = format("{}{}{}-{}{}", folder, kPrefix, getpid(), counter++, kSuffix);
  } while (!claim_temporary());
  if (replaces) fchmod(fileno(stream_), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

bool OutputFile::claim_temporary() {
  stream_ = std::fopen(temporary_.c_str(), "wbxe");
  if (stream_ == nullptr && errno == EEXIST) return false;
  if (stream_ == nullptr) fail_to_write();
  // Unlike a process id, the lock says that the writer is alive in any container. Until it is held, the file may be
  // taken for abandoned.
  flock(fileno(stream_), LOCK_EX);
  if (!status_of(temporary_)) {
    std::fclose(std::exchange(stream_, nullptr));
    return false;
  }
  lock_ = fcntl(fileno(stream_), F_DUPFD_CLOEXEC, 0);
  return true;
}

void OutputFile::remove_if_abandoned(const std::string& folder, const std::string& name) {
  if (!is_temporary(name)) return;
  const std::string path = folder + name;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  if (flock(file, LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  close(file);
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
  if (lock_ >= 0) close(lock_);
}

void OutputFile::write(std::string_view bytes) {
  // The stream would split a large block at the end of its buffer, and the system then keeps it on small pages.
  constexpr size_t kLeastUnbuffered = size_t{1} << 20;
  while (bytes.size() >= kLeastUnbuffered) {
    flush();
    const ssize_t written = ::write(fileno(stream_), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes.remove_prefix(written);
  }
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail_to_write();
}

void OutputFile::flush() {
  if (std::fflush(stream_) != 0) fail_to_write();
}

void OutputFile::sync() {
  flush();
  if (fsync(fileno(stream_)) != 0) fail_to_write();
}

bool OutputFile::link_as(const std::string& path) const { return link(temporary_.c_str(), path.c_str()) == 0; }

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
