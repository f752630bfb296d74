#include "tenspeed/gpu.h"

#include <cstring>

#include "core/check.h"
#include "session/gpu_library.h"

namespace tenspeed::gpu {

int device_count() noexcept try { return gpu_library().device_count(); } catch (const std::exception&) {
  return 0;
}

Tensor allocate(int device, DType dtype, const Shape& shape) {
  require(dtype != DType::String && dtype != DType::Undefined, "a tensor on a GPU must hold numbers, got {}", dtype);
  const std::shared_ptr<void> block = gpu_library().device(device).allocate(element_count(shape) * size_of(dtype));
  return Tensor::borrow(dtype, shape, block.get(), block);
}

void copy(void* target, int target_device, const void* source, int source_device, size_t bytes) {
  if (bytes == 0) return;
  if (target_device == kOnHost && source_device == kOnHost) {
    std::memmove(target, source, bytes);
    return;
  }
  const Shape shape{static_cast<int64_t>(bytes)};
  GpuLibrary& library = gpu_library();
  if (target_device != kOnHost) library.device(target_device).check_holds(Tensor::borrow(DType::UInt8, shape, target));
  if (source_device != kOnHost) library.device(source_device).check_holds(Tensor::borrow(DType::UInt8, shape, source));
  library.copy(source_device != kOnHost ? source_device : target_device, target, source, bytes);
}

void synchronize(int device) { gpu_library().synchronize_device(device); }

Stream::Stream(int device) : device_(device), stream_(gpu_library().create_stream(device)) {}
void Stream::wait_for(void* event) const { gpu_library().wait_for(device_, handle(), event); }
void Stream::record(void* event) const { gpu_library().record(device_, handle(), event); }
void Stream::synchronize() const { gpu_library().synchronize_stream(device_, handle()); }

Event::Event(int device) : device_(device), event_(gpu_library().create_event(device)) {}
bool Event::is_done() const { return gpu_library().is_done(device_, handle()); }
void Event::synchronize() const { gpu_library().synchronize_event(device_, handle()); }
double Event::seconds_since(const Event& start) const {
  return gpu_library().seconds_between(device_, start.handle(), handle());
}

}  // namespace tenspeed::gpu
