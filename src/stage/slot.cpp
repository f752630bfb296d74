#include "stage/slot.h"

#include <bit>

namespace tenspeed::stage {

// The GPU may still be writing to the buffers.
Slot::~Slot() {
  try {
    wait();
  } catch (const Error&) {
  }
}

void Slot::wait() const {
  if (events) events->done.synchronize();
}

void Slot::bind(size_t output, DType dtype, const Shape& shape) {
  Fetch& fetch = fetches[output];
  const bool is_on_host = fetch.device == kOnHost;
  Tensor& buffer = is_on_host ? buffers[output].on_host : buffers[output].on_gpu;
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(dtype));
  if (bytes > buffer.size()) {
    if (!is_on_host && buffer.size() > 0) wait();
    buffer = {};
    buffer = is_on_host ? Tensor(DType::UInt8, {bytes}) : gpu::allocate(fetch.device, DType::UInt8, {bytes});
  }
  fetch.value = Tensor::borrow(dtype, shape, buffer.raw());
}

SlotPool::SlotPool(const std::vector<Port>& outputs) {
  for (const Port& output : outputs) names_.push_back(output.name);
}

SlotPtr SlotPool::take() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) {
    auto fresh = std::make_unique<Slot>();
    fresh->buffers.resize(names_.size());
    for (const std::string& name : names_) {
      fresh->fetches.push_back({name});
      fresh->outputs.push_back({name});
    }
    idle_.reserve(std::bit_ceil(++slot_count_));
    idle_.push_back(std::move(fresh));
  }
  SlotPtr slot(idle_.back().release());
  idle_.pop_back();
  slot->pool = shared_from_this();
  return slot;
}

void SlotPool::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  idle_.clear();
}

void Recycle::operator()(Slot* slot) const noexcept {
  const std::shared_ptr<SlotPool> pool = std::move(slot->pool);
  std::unique_ptr<Slot> owned(slot);
  const std::lock_guard lock(pool->mutex_);
  if (!pool->is_closed_) pool->idle_.push_back(std::move(owned));
}

}  // namespace tenspeed::stage
