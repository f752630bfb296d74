#include "core/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "core/check.h"

namespace tenspeed {
namespace {

[[noreturn]] void fail_to_read(const std::string& path) {
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR) fail(ErrorCode::NoSuchFile, "{}: no such file", path);
  fail(ErrorCode::Fail, "{}: cannot read the file: {}", path, std::generic_category().message(error));
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

MappedFile::MappedFile(const std::string& path) : path_(path) {
  require(path.find('\0') == std::string::npos, "a path cannot hold a null character");
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to_read(path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::NoSuchFile, "{}: expected a file, got {}", path,
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  status_ = status_of(file.number).value_or(FileStatus());
  size_ = status_.size;
  if (size_ == 0) return;
  void* mapping = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (mapping == MAP_FAILED) fail_to_read(path);
  data_ = static_cast<char*>(mapping);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::drop_pages(std::string_view part) const { advise(part, MADV_DONTNEED); }

void MappedFile::load_pages([[maybe_unused]] std::string_view part) const {
#ifdef MADV_POPULATE_READ
  advise(part, MADV_POPULATE_READ);
#endif
}

void MappedFile::prefer_huge_pages() const {
#ifdef MADV_HUGEPAGE
  advise(bytes(), MADV_HUGEPAGE);
#endif
}

void MappedFile::advise(std::string_view part, int advice) const {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto offset = static_cast<size_t>(part.data() - data_);
  madvise(data_ + (offset - offset % page), offset % page + part.size(), advice);
}

std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  if (!resolved) fail_to_read(path);
  return resolved.get();
}

}  // namespace tenspeed
