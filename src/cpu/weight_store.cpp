#include "cpu/weight_store.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory.h"

namespace tenspeed::cpu {

PackedWeights WeightStore::get(const ConstantPtr& constant, const std::string& format, int64_t floats,
                               const std::function<void(const void*, float*)>& pack) {
  if (const auto found = packings_.find({constant, format}); found != packings_.end()) {
    const Packing& packing = found->second;
    require(packing.count == floats, "a weight packed as '{}' must have {} floats, got {}", format, floats,
            packing.count);
    return packing.floats;
  }
  require(constant->bytes() != nullptr || constant->size() == 0, "a weight is not packed as '{}'", format);
  const std::shared_ptr<float> target = take(round_up(checked_multiply(floats, sizeof(float)), kAlignment));
  pack(constant->bytes(), target.get());
  constant->done_reading();
  packings_[{constant, format}] = {target, floats};
  return target;
}

std::shared_ptr<float> WeightStore::take(size_t bytes) {
  // Chunks grow with the model, so that a small one stays small. The unused end of a chunk is never touched.
  constexpr size_t kSmallestChunk = size_t{16} << 10;
  constexpr size_t kLargestChunk = size_t{256} << 20;
  if (!chunk_ || chunk_used_ + bytes > chunk_size_) {
    chunk_size_ = std::max(bytes, std::clamp(8 * (total_ + bytes), kSmallestChunk, kLargestChunk));
    chunk_ = allocate_pages(chunk_size_);
    chunk_used_ = 0;
  }
  auto* start = reinterpret_cast<float*>(static_cast<std::byte*>(chunk_.get()) + chunk_used_);
  chunk_used_ += bytes;
  total_ += bytes;
  return {chunk_, start};
}

}  // namespace tenspeed::cpu
