#include "session/test_provider.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "core/check.h"
#include "core/memory.h"
#include "ops/schema.h"
#include "runtime/plain_kernel.h"
#include "session/providers.h"

namespace tenspeed::testing {
namespace {

/// Turns a host address into a device address, or back. A mix-up then faults instead of working by luck.
void* flipped(const void* address) {
  constexpr uintptr_t kUnmappedBit = uintptr_t{1} << 55;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == nullptr ? nullptr : reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kUnmappedBit);
}

std::shared_ptr<void> allocate_on_device(size_t bytes) {
  ++device_counters().allocations;
  ++device_counters().live_blocks;
  const std::shared_ptr<void> block = tenspeed::allocate(bytes);
  return {flipped(block.get()), [block](void*) { --device_counters().live_blocks; }};
}

/// Holds its work back until someone waits for it, so that a missing wait shows as a wrong answer.
class TestStream final : public Stream {
 public:
  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const auto is_free = [&](const auto& entry) { return entry.first == bytes && entry.second.use_count() == 1; };
    const auto found = std::ranges::find_if(blocks_, is_free);
    const std::shared_ptr<void> block =
        (found != blocks_.end() ? *found : blocks_.emplace_back(bytes, allocate_on_device(bytes))).second;
    // The runtime counts a block's users, and the stream is not one.
    return {block.get(), [block](void* /*data*/) {}};
  }
  void upload(void* device, const void* host, size_t bytes) override {
    ++device_counters().uploads;
    enqueue([=, staged = std::string(static_cast<const char*>(host), bytes)] {
      std::memcpy(flipped(device), staged.data(), bytes);
    });
  }
  void download(void* host, const void* device, size_t bytes) override {
    ++device_counters().downloads;
    enqueue([=] { std::memcpy(host, flipped(device), bytes); });
    synchronize();
  }
  void copy(void* target, const void* source, size_t bytes) override {
    enqueue([=] { std::memcpy(flipped(target), flipped(source), bytes); });
  }
  void synchronize() override {
    if (queue_.empty()) return;
    std::thread([&] {
      for (const std::function<void()>& work : queue_) work();
    }).join();
    queue_.clear();
  }

 private:
  std::vector<std::function<void()>> queue_;
  std::vector<std::pair<size_t, std::shared_ptr<void>>> blocks_;
};

class TestKernel final : public Kernel {
 public:
  explicit TestKernel(const Operation& operation)
      : schema_(schema_of(operation)), plain_(make_plain_kernel(operation)) {}

  std::string_view name() const override { return "test_kernel"; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return {[this, count = inputs.size(), launch = plain_->prepare(inputs, outputs, threads)](const Frame& frame) {
      ++device_counters().launches;
      std::vector<void*> pointers;
      for (size_t i = 0; i < count; ++i) {
        pointers.push_back(schema_.shape_inputs.contains(i) ? frame.inputs[i] : flipped(frame.inputs[i]));
      }
      pointers.push_back(flipped(frame.outputs[0]));
      static_cast<TestStream*>(frame.stream)->enqueue([launch, pointers] {
        launch.run({pointers.data(), &pointers.back(), nullptr, nullptr});
      });
    }};
  }

 private:
  const Schema& schema_;
  KernelPtr plain_;
};

class TestProvider final : public Provider, Device {
 public:
  TestProvider(std::string name, const std::map<std::string, std::string>& options) : name_(std::move(name)) {
    for (const auto& [key, value] : options) {
      require(key == "ops" || key == "fail_on", "option '{}' is unknown", key);
      (key == "ops" ? ops_ : fail_on_) = value;
    }
  }

  std::string_view name() const override { return name_; }
  Device* device() override { return this; }

  std::optional<std::string> refuse(const Node& node) const override {
    if (node.body || ops_.find(node.operation.type) == std::string::npos) return "no kernel for " + node.operation.type;
    if (node.output()->type.dtype != DType::Float32) return "only float32";
    return std::nullopt;
  }

  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    std::vector<KernelPtr> kernels;
    for (const Node* node : partition) {
      if (node->name == fail_on_) fail(ErrorCode::EPFail, "the compiler gave up on {}", node->name);
      kernels.push_back(std::make_shared<TestKernel>(node->operation));
    }
    return kernels;
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_on_device(bytes); }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<TestStream>(); }

 private:
  std::string name_;
  std::string ops_ = "Add Mul Neg Relu Sigmoid Reshape Transpose";
  std::string fail_on_;
};

}  // namespace

DeviceCounters& device_counters() {
  static DeviceCounters counters;
  return counters;
}

void register_test_provider(const char* name) {
  register_provider(name, [=](const auto& options) { return std::make_unique<TestProvider>(name, options); });
}

}  // namespace tenspeed::testing
