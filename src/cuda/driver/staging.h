#pragma once

#include <array>
#include <memory>

#include "cuda/driver/gpu.h"

namespace tenspeed::cuda {

/// Pinned memory between the caller's and one stream. It has two halves, so that the host fills or empties one while
/// the GPU copies the other. The context must be current.
class Staging {
 public:
  Staging(const Gpu& gpu, CUstream stream) : gpu_(gpu), stream_(stream) {}

  /// Returns once the host memory may be reused.
  void upload(void* device, const void* host, size_t bytes);
  /// Returns once the bytes have arrived.
  void download(void* host, const void* device, size_t bytes);

 private:
  struct Half {
    std::shared_ptr<void> memory;
    OwnedEvent done;
  };

  std::byte* memory_of(size_t half);
  /// Goes on to the other half, once the GPU has finished with it.
  void turn();

  const Gpu& gpu_;
  CUstream stream_;
  std::array<Half, 2> halves_;
  size_t current_ = 0;
  size_t used_ = 0;
};

}  // namespace tenspeed::cuda
