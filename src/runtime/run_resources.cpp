#include "runtime/run_resources.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/address_sanitizer.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"

namespace tenspeed {
namespace {

/// With four sizes to a doubling, a value that grows leaves few blocks behind that nothing will fit again.
size_t size_class(size_t bytes) {
  return round_up(static_cast<int64_t>(bytes),
                  static_cast<int64_t>(std::max<size_t>(std::bit_floor(bytes) / 4, kAlignment)));
}

/// Holds the block, but counts its own users, so that an output with one user is known to be the caller's alone.
std::shared_ptr<void> handle_to(const std::shared_ptr<void>& block) {
  return {block.get(), [block](void* /*data*/) {}};
}

}  // namespace

RunResources::RunResources(const PlanOptions& plan_options)
    : plan_options_(plan_options), memories_(plan_options.memories.size()) {
  constexpr size_t kUsualLargeOutputs = 8;
  for (std::vector<Block>& blocks : outputs_) blocks.reserve(kUsualLargeOutputs);
}

Stream* RunResources::device_stream(MemoryId memory) {
  std::unique_ptr<Stream>& stream = memories_[memory].stream;
  if (!stream) stream = plan_options_.memories[memory].device->create_stream();
  return stream.get();
}

void RunResources::synchronize() const {
  for (const PerMemory& memory : memories_) {
    if (memory.stream) memory.stream->synchronize();
  }
}

std::byte* RunResources::arena(MemoryId memory, size_t bytes) {
  Block& arena = memories_[memory].arena;
  if (bytes > arena.bytes) {
    // Room to spare, as a decoder needs a little more for each token. A device has its own strategy.
    const size_t size = arena.bytes == 0 || memory != kHost ? bytes : bytes + bytes / 4;
    arena = {};
    arena = {memory == kHost ? allocate_pages(size) : allocate(memory, size), size};
    if (memory == kHost) set_accessible(arena.data.get(), size, false);
  }
  return static_cast<std::byte*>(arena.data.get());
}

std::shared_ptr<void> RunResources::allocate(MemoryId memory, size_t bytes) {
  return memory == kHost ? tenspeed::allocate(bytes) : stream(memory)->allocate(bytes);
}

std::shared_ptr<void> RunResources::allocate_output(MemoryId memory, size_t bytes) {
  // The heap recycles smaller blocks well. A larger one would be too much to keep.
  constexpr size_t kLeastKept = size_t{32} << 10;
  constexpr size_t kMostKept = size_t{64} << 20;
  if (memory != kHost || bytes < kLeastKept || bytes > kMostKept || kAddressSanitizer) return allocate(memory, bytes);
  bytes = size_class(bytes);
  for (std::vector<Block>& earlier : std::span(outputs_).subspan(1)) {
    const auto fit = std::ranges::find_if(
        earlier, [&](const Block& block) { return block.bytes == bytes && block.data.use_count() == 1; });
    if (fit == earlier.end()) continue;
    outputs_[0].push_back(*fit);
    earlier.erase(fit);
    return handle_to(outputs_[0].back().data);
  }
  return handle_to(outputs_[0].emplace_back(Block{allocate(memory, bytes), bytes}).data);
}

void RunResources::age_outputs() {
  outputs_.back().clear();
  std::rotate(outputs_.begin(), outputs_.end() - 1, outputs_.end());
}

std::shared_ptr<void> RunResources::borrow(MemoryId memory, size_t bytes) {
  // Enough for a large decoder's whole cache. Values beyond it are merely allocated anew.
  constexpr size_t kMostLent = 256;
  const size_t wanted = std::exchange(bytes, size_class(bytes));
  std::vector<Block>& lent = memories_[memory].lent;
  // On a device any larger block will do, so that what the largest shapes have taken serves all others.
  const auto waste = [&](const Block& block) {
    const bool fits = memory == kHost ? block.bytes == bytes : block.bytes >= bytes;
    return fits && block.data.use_count() == 1 ? block.bytes - bytes : SIZE_MAX;
  };
  auto fit = std::ranges::find(lent, size_t{0}, waste);
  if (fit == lent.end() && memory != kHost) fit = std::ranges::min_element(lent, {}, waste);
  if (fit != lent.end() && waste(*fit) != SIZE_MAX) {
    std::rotate(fit, fit + 1, lent.end());
  } else {
    if (lent.size() == kMostLent) lent.erase(lent.begin());
    lent.push_back({allocate(memory, bytes), bytes});
  }
  if (memory == kHost) {
    set_accessible(lent.back().data.get(), bytes, false);
    set_accessible(lent.back().data.get(), wanted, true);
  }
  return lent.back().data;
}

Tensor RunResources::borrow_tensor(DType dtype, const Shape& shape) {
  if (dtype == DType::String) return {dtype, shape};
  const std::shared_ptr<void> block =
      borrow(kHost, block_size(element_count(shape) * static_cast<int64_t>(size_of(dtype))));
  return Tensor::borrow(dtype, shape, block.get(), block);
}

void RunResources::give_away(const std::shared_ptr<const void>& block) {
  std::erase_if(memories_[kHost].lent, [&](const Block& lent) { return lent.data == block; });
}

void RunResources::check_not_terminated() const {
  if (run_options != nullptr && run_options->terminate.load(std::memory_order_relaxed)) {
    fail(ErrorCode::Fail, "the run was stopped because its terminate flag is set");
  }
}

}  // namespace tenspeed
