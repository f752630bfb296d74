#include "core/scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/check.h"

namespace tenspeed {

void ScratchFile::Piece::drop_pages() const { madvise(const_cast<void*>(bytes.get()), size, MADV_DONTNEED); }

ScratchFile::ScratchFile() {
  const char* given = std::getenv("TMPDIR");
  folder_ = given != nullptr && *given != '\0' ? given : "/tmp";
  std::string path = folder_ + "/tenspeed-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_to_write();
  unlink(path.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

ScratchFile::Piece ScratchFile::append(std::string_view bytes) {
  const int64_t start = round_up(size_, sysconf(_SC_PAGESIZE));
  const size_t size = bytes.size();
  for (size_ = start; !bytes.empty();) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written <= 0) continue;
    bytes.remove_prefix(written);
    size_ += written;
  }
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, start);
  if (mapping == MAP_FAILED) fail_to_write();
  return {std::shared_ptr<void>(mapping, [size](void* address) { munmap(address, size); }), size};
}

void ScratchFile::fail_to_write() const {
  fail(ErrorCode::Fail, "{}: cannot write a temporary file: {}; TMPDIR names another folder", folder_,
       std::generic_category().message(errno));
}

}  // namespace tenspeed
