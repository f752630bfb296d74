#include "cpu/weight_store.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "core/thread_pool.h"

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
  const std::shared_ptr<float> target = take(block_size(round_up(checked_multiply(floats, sizeof(float)), kAlignment)));
  pack(constant->bytes(), target.get());
  constant->done_reading();
  packings_[{constant, format}] = {target, floats};
  return target;
}

std::shared_ptr<float> WeightStore::take(size_t bytes) {
  // Chunks grow with the model, so that a small one stays small. The unused end of a chunk is never touched.
  constexpr size_t kSmallestChunk = size_t{16} << 10;
  // With 32 bits, addresses are scarce themselves.
  constexpr size_t kLargestChunk = size_t{sizeof(size_t) < 8 ? 4 : 256} << 20;
  if (!chunk_ || chunk_used_ + bytes > chunk_size_) {
    chunk_size_ =
        std::max(bytes, std::clamp(8 * std::min(total_ + bytes, kLargestChunk), kSmallestChunk, kLargestChunk));
    chunk_ = allocate_pages(chunk_size_);
    chunk_used_ = 0;
    pages_touched_ = 0;
  }
  auto* start = reinterpret_cast<float*>(static_cast<std::byte*>(chunk_.get()) + chunk_used_);
  chunk_used_ += bytes;
  total_ += bytes;
  touch_pages();
  return {chunk_, start};
}

/// The system clears a huge page for the thread that touches it first, which takes longer than packing it. Threads that
/// pack one weight would wait for the same page, so they get one each, a little ahead of need.
void WeightStore::touch_pages() {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  constexpr int kMostPagesAhead = 4;
  const int64_t needed = ceil_div(static_cast<int64_t>(chunk_used_), kHugePage);
  const auto first = static_cast<int64_t>(pages_touched_);
  if (threads_ == 1 || needed <= first || total_ < kHugePage) return;
  const int64_t end = std::min(first + round_up(needed - first, std::min(threads_, kMostPagesAhead)),
                               ceil_div(static_cast<int64_t>(chunk_size_), kHugePage));
  // The last byte of a page is not in use yet, even where its start is.
  parallel_for(threads_, end - first, [&](int64_t page, int /*thread*/) {
    static_cast<char*>(chunk_.get())[std::min<size_t>((first + page + 1) * kHugePage, chunk_size_) - 1] = 0;
  });
  pages_touched_ = end;
}

}  // namespace tenspeed::cpu
