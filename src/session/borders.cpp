#include "session/borders.h"

#include <algorithm>

#include "core/check.h"
#include "session/gpu_library.h"

namespace tenspeed {
namespace {

/// The first provider's.
constexpr MemoryId kFirstDevice = 1;

const RunOptions& or_default(const RunOptions* options) {
  static const RunOptions kDefault;
  return options != nullptr ? *options : kDefault;
}

bool has_events(const RunOptions* options) {
  return options != nullptr &&
         (options->wait_event != nullptr || options->start_event != nullptr || options->done_event != nullptr);
}

bool is_aligned(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.raw()) % kDeviceAlignment == 0; }

Tensor like(const Tensor& tensor, const std::shared_ptr<void>& block) {
  return Tensor::borrow(tensor.dtype(), tensor.shape(), block.get(), block);
}

}  // namespace

bool Borders::is_needed(std::span<const Feed> feeds, std::span<const Fetch> fetches, const RunOptions* options) const {
  const auto is_on_gpu = [](const auto& port) { return port.device != kOnHost; };
  return resources().plan_options().memories.size() > 1 || has_events(options) ||
         std::ranges::any_of(feeds, is_on_gpu) || std::ranges::any_of(fetches, is_on_gpu);
}

bool Borders::is_same_place(int device, MemoryId memory) const {
  return memory == kHost ? device == kOnHost : device_of(memory)->number() == device;
}

Stream* Borders::caller_stream() {
  if (guest_stream_) return guest_stream_.get();
  return resources().plan_options().memories.size() > 1 ? resources().stream(kFirstDevice) : nullptr;
}

void Borders::admit(std::string_view role, std::string_view name, const Value& value, int device) try {
  if (device == kOnHost) return;
  const bool has_own = resources().plan_options().memories.size() > 1 && device_of(kFirstDevice)->number();
  if (!has_own && (guest_device_ == nullptr || guest_device_->number() != device)) {
    guest_device_ = &gpu_library().device(device);
    guest_stream_ = guest_device_->create_stream();
  }
  const Device& here = has_own ? *device_of(kFirstDevice) : *guest_device_;
  require(here.number() == device, "expected it on the host or on GPU {}, where the session runs, got {} on GPU {}",
          here.number().value_or(0), value, device);
  if (value.is_none()) return;
  require(value.is_tensor() && value.dtype() != DType::String, "only tensors of numbers can lie on a GPU, got {}",
          value);
  here.check_holds(value.tensor());
} catch (...) {
  rethrow_at(format("{} '{}'", role, name));
}

void Borders::begin_run(std::span<const Feed> feeds, std::span<const Fetch> fetches, const RunOptions* options) {
  for (const Feed& feed : feeds) admit("input", feed.name, feed.value, feed.device);
  for (const Fetch& fetch : fetches) admit("output", fetch.name, fetch.value, fetch.device);
  require(caller_stream() != nullptr, "the run has events, but neither the session nor any of its tensors is on a GPU");
  caller_stream()->begin_run(or_default(options));
}

Tensor Borders::downloaded(const Tensor& tensor, Stream& stream) {
  Tensor copy = like(tensor, resources().allocate_output(kHost, tensor.byte_size()));
  stream.download(copy.raw(), tensor.raw(), tensor.byte_size());
  return copy;
}

Tensor Borders::on_device(const Tensor& tensor, int device, MemoryId memory) {
  Stream& stream = *resources().stream(memory);
  const bool is_there = memory == kFirstDevice && is_same_place(device, memory);
  if (is_there && is_aligned(tensor)) return tensor;
  Tensor copy = like(tensor, resources().borrow(memory, tensor.byte_size()));
  if (is_there) {
    stream.copy(copy.raw(), tensor.raw(), tensor.byte_size());
  } else {
    const Tensor source = device == kOnHost ? tensor : downloaded(tensor, *caller_stream());
    stream.upload(copy.raw(), source.raw(), tensor.byte_size());
  }
  return copy;
}

void Borders::set_input(size_t input, const Value& value, int device) {
  if (device == kOnHost) {
    executor_.set_input(input, value);
  } else if (const Tensor& tensor = value.tensor(); program_.slots[program_.inputs[input]].is_read) {
    executor_.set_input(input, downloaded(tensor, *caller_stream()));
  } else {
    executor_.set_input(input, Tensor::borrow(tensor.dtype(), tensor.shape(), nullptr));
  }
  for (const Program::DeviceInput& wanted : program_.device_inputs) {
    if (wanted.input != input) continue;
    executor_.set_device_input(wanted, on_device(value.tensor(), device, program_.slots[wanted.slot].memory));
  }
}

void Borders::offer_destination(size_t output, const Fetch& fetch) {
  const MemoryId memory = memory_of_output(output);
  if (!fetch.value.is_tensor() || memory > kFirstDevice || !is_same_place(fetch.device, memory)) return;
  if (memory == kHost || is_aligned(fetch.value.tensor())) executor_.offer_destination(output, fetch.value.tensor());
}

bool Borders::crosses(size_t output, const Fetch& fetch) const {
  return memory_of_output(output) != kHost || fetch.device != kOnHost;
}

void Borders::deliver(size_t output, Value result, Fetch& fetch) {
  require(result.is_tensor() && result.dtype() != DType::String,
          "output '{}' is {}, but only tensors of numbers can lie on a GPU", fetch.name, result);
  const MemoryId memory = memory_of_output(output);
  const Tensor& source = result.tensor();
  if (fetch.device == kOnHost) {
    if (fetch.value.is_tensor())
      return resources().stream(memory)->download(fetch.value.tensor().raw(), source.raw(), source.byte_size());
    fetch.value = downloaded(source, *resources().stream(memory));
    return;
  }
  const bool is_there = memory == kFirstDevice && is_same_place(fetch.device, memory);
  Stream& stream = *caller_stream();
  if (!fetch.value.is_tensor()) {
    const bool is_unshared = is_there && source.owner().use_count() == 1;
    fetch.value = is_unshared ? source : like(source, stream.allocate(source.byte_size()));
  }
  void* target = fetch.value.tensor().raw();
  if (target == source.raw()) return;
  if (is_there) return stream.copy(target, source.raw(), source.byte_size());
  const Tensor on_host = memory == kHost ? source : downloaded(source, *resources().stream(memory));
  stream.upload(target, on_host.raw(), source.byte_size());
}

void Borders::end_run(const RunOptions* options) {
  caller_stream()->end_run(or_default(options));
  if (or_default(options).asynchronous) return;
  resources().synchronize();
  if (guest_stream_) guest_stream_->synchronize();
}

}  // namespace tenspeed
