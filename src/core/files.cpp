#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>

#include "core/check.h"

namespace tenspeed {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

// Only equality and recent times matter, so a time beyond the year 2262 may wrap.
int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * kSecond + time.tv_nsec);
}

std::optional<FileStatus> if_regular(const struct stat& file) {
  if (!S_ISREG(file.st_mode)) return std::nullopt;
  return FileStatus{file.st_dev, file.st_ino, static_cast<uint64_t>(file.st_size), nanoseconds(file.st_mtim),
                    nanoseconds(file.st_ctim)};
}

}  // namespace

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 ? if_regular(file) : std::nullopt;
}

std::optional<FileStatus> status_of(int descriptor) {
  struct stat file {};
  return fstat(descriptor, &file) == 0 ? if_regular(file) : std::nullopt;
}

int64_t nanoseconds_since_1970() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void set_modified_time(const std::string& path, int64_t nanoseconds) {
  const timespec times[] = {{0, UTIME_NOW}, {nanoseconds / kSecond, static_cast<int32_t>(nanoseconds % kSecond)}};
  utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error); !error && file != end(file); file.increment(error)) {
    std::error_code vanished;
    if (!file->is_symlink(vanished) && file->is_regular_file(vanished)) names.push_back(file->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail(ErrorCode::Fail, "{}: cannot list the folder: {}", folder, error.message());
  }
  return names;
}

void make_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorCode::Fail, "{}: cannot make the folder: {}", folder, error.message());
}

uint64_t free_bytes(const std::string& folder) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  // Some network and FUSE file systems say that they have no size at all.
  return space.capacity == 0 ? UINT64_MAX : space.available;
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return;
  const int error = errno;
  fail(ErrorCode::Fail, "{}: cannot remove the file: {}", path, std::generic_category().message(error));
}

}  // namespace tenspeed
