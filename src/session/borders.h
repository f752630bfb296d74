#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/executor.h"
#include "tenspeed/session.h"

namespace tenspeed {

/// Brings a run's feeds to the memories in which the program reads them, and its results to where the caller wants
/// them. Nothing is copied that lies in the right place already.
class Borders {
 public:
  Borders(const Program& program, Executor& executor) : program_(program), executor_(executor) {}

  /// Whether there is anything for it to do.
  bool is_needed(std::span<const Feed> feeds, std::span<const Fetch> fetches, const RunOptions* options) const;

  /// Checks the caller's pointers, and makes the stream wait for the caller's work.
  void begin_run(std::span<const Feed> feeds, std::span<const Fetch> fetches, const RunOptions* options);
  void set_input(size_t input, const Value& value, int device);
  void offer_destination(size_t output, const Fetch& fetch);
  /// For a result that lies on a device, or is wanted on one.
  bool crosses(size_t output, const Fetch& fetch) const;
  void deliver(size_t output, Value result, Fetch& fetch);
  /// Waits for the outputs, unless the options say not to.
  void end_run(const RunOptions* options);

 private:
  RunResources& resources() const { return executor_.resources(); }
  Device* device_of(MemoryId memory) const { return resources().plan_options().memories[memory].device; }
  /// Whether a tensor that the caller has there is in that memory.
  bool is_same_place(int device, MemoryId memory) const;
  MemoryId memory_of_output(size_t output) const { return program_.slots[program_.outputs[output]].memory; }
  /// Where the caller's tensors on a GPU lie, and its events apply. Null if there is none.
  Stream* caller_stream();
  void admit(std::string_view role, std::string_view name, const Value& value, int device);
  Tensor downloaded(const Tensor& tensor, Stream& stream);
  Tensor on_device(const Tensor& tensor, int device, MemoryId memory);

  const Program& program_;
  Executor& executor_;
  // Only where the session has no GPU of its own.
  Device* guest_device_ = nullptr;
  std::unique_ptr<Stream> guest_stream_;
};

}  // namespace tenspeed
