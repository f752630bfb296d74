#include "cuda/driver/staging.h"

#include <algorithm>
#include <cstring>

namespace tenspeed::cuda {
namespace {

constexpr size_t kHalfBytes = size_t{4} << 20;

}  // namespace

std::byte* Staging::memory_of(size_t half) {
  if (!halves_[half].memory) halves_[half] = {allocate_pinned(gpu_, kHalfBytes), create_event(gpu_)};
  return static_cast<std::byte*>(halves_[half].memory.get());
}

void Staging::turn() {
  CALL_DRIVER(cuEventRecord, halves_[current_].done.get(), stream_);
  current_ = 1 - current_;
  used_ = 0;
  if (halves_[current_].done) CALL_DRIVER(cuEventSynchronize, halves_[current_].done.get());
}

void Staging::upload(void* device, const void* host, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kHalfBytes) {
    const size_t piece = std::min(bytes - done, kHalfBytes);
    if (used_ + piece > kHalfBytes) turn();
    std::byte* place = memory_of(current_) + used_;
    std::memcpy(place, static_cast<const std::byte*>(host) + done, piece);
    CALL_DRIVER(cuMemcpyHtoDAsync, device_address(device) + done, place, piece, stream_);
    used_ += piece;
  }
}

void Staging::download(void* host, const void* device, size_t bytes) {
  // Earlier uploads come first in the stream, so their places may be written.
  const auto half_at = [](size_t offset) { return offset / kHalfBytes % 2; };
  const auto request = [&](size_t offset) {
    if (offset >= bytes) return;
    CALL_DRIVER(cuMemcpyDtoHAsync, memory_of(half_at(offset)), device_address(device) + offset,
                std::min(bytes - offset, kHalfBytes), stream_);
    CALL_DRIVER(cuEventRecord, halves_[half_at(offset)].done.get(), stream_);
  };
  request(0);
  for (size_t offset = 0; offset < bytes; offset += kHalfBytes) {
    request(offset + kHalfBytes);
    CALL_DRIVER(cuEventSynchronize, halves_[half_at(offset)].done.get());
    std::memcpy(static_cast<std::byte*>(host) + offset, memory_of(half_at(offset)),
                std::min(bytes - offset, kHalfBytes));
    current_ = used_ = 0;
  }
}

}  // namespace tenspeed::cuda
