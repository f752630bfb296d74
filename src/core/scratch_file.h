#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tenspeed {

/// A file without a name in the folder for temporaries. Its space is freed with the last of its pieces, or with the
/// process, however that ends.
class ScratchFile {
 public:
  /// Bytes of the file, read-only, which the system loads as they are touched.
  struct Piece {
    std::shared_ptr<const void> bytes;
    size_t size = 0;

    /// Gives back the memory. Reading again brings it back.
    void drop_pages() const;
  };

  ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  /// `bytes` must not be empty.
  Piece append(std::string_view bytes);

 private:
  [[noreturn]] void fail_to_write() const;

  std::string folder_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

}  // namespace tenspeed
