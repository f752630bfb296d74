#pragma once

#include <memory>
#include <string>

#include "cuda/driver/api.h"

namespace tenspeed::cuda {

/// One card, in its primary context, which PyTorch, CuPy and the CUDA runtime use too. It lasts as long as the process.
struct Gpu {
  static int count();
  /// Throws InvalidArgument if there is none of that number.
  static const Gpu& at(int number);

  bool has_bfloat16_and_tf32() const { return architecture >= 80; }

  int number = 0;
  std::string name;
  int architecture = 0;  ///< 90 for compute capability 9.0
  int processors = 0;
  int most_shared_bytes = 0;  ///< of a block
  CUcontext context = nullptr;
};

/// Makes the GPU's context current, and gives the thread its own back afterwards.
class Current {
 public:
  explicit Current(const Gpu& gpu) : is_pushed_(DRIVER(cuCtxPushCurrent)(gpu.context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  bool is_pushed_;  // if not, the next call fails and says why
};

/// Owns a handle of the driver. A failure to destroy it, as when the process ends, is ignored.
template <class Object>
std::shared_ptr<Object> own(const Gpu& gpu, Object* handle, CUresult (*destroy)(Object*)) {
  return {handle, [&gpu, destroy](Object* object) {
            const Current current(gpu);
            destroy(object);
          }};
}

using OwnedStream = std::shared_ptr<CUstream_st>;
using OwnedEvent = std::shared_ptr<CUevent_st>;

/// It does not wait for the default stream.
OwnedStream create_stream(const Gpu& gpu);
OwnedEvent create_event(const Gpu& gpu, bool keeps_time = false);

/// Host memory that the GPU reads and writes at the same address.
std::shared_ptr<void> allocate_pinned(const Gpu& gpu, size_t bytes);

}  // namespace tenspeed::cuda
