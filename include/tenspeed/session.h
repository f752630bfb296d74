#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenspeed/error.h"
#include "tenspeed/model_info.h"
#include "tenspeed/options.h"
#include "tenspeed/report.h"
#include "tenspeed/value.h"

namespace tenspeed {

/// Where a tensor's elements lie: a GPU's number, or this.
constexpr int kOnHost = -1;

/// A value for the input of that name. The run reads it in place, and writes to it only if it is a Fetch too.
struct Feed {
  std::string_view name;
  Value value;
  int device = kOnHost;
};

/// An output of that name. A tensor in `value` is written to, and must have the output's type and shape. It may share
/// memory with feeds. Any other value is replaced by a new one.
struct Fetch {
  std::string_view name;
  Value value = {};
  int device = kOnHost;  ///< where the tensor lies, or where a new one is to
};

/// A loaded model. Any number of threads may run it at once. Every failure is an Error, and leaves the session usable.
class Session {
 public:
  /// Afterwards the file may be changed or deleted; its external data files may not be changed.
  explicit Session(const std::string& path, const SessionOptions& options = {});
  /// The bytes are not needed afterwards.
  explicit Session(std::span<const std::byte> model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The inputs that have no default.
  const std::vector<Port>& inputs() const;
  /// The inputs that have a default, which a feed may override.
  const std::vector<Port>& overridable_initializers() const;
  const std::vector<Port>& outputs() const;
  const ModelMetadata& metadata() const;
  /// The providers in use, in order.
  const std::vector<std::string>& providers() const;
  const Report& report() const;

  /// Returns the named outputs, or all of them in the model's order. They share memory with nothing else.
  std::vector<Value> run(std::span<const Feed> feeds, std::span<const std::string_view> output_names = {},
                         const RunOptions* options = nullptr) const;
  std::vector<Value> run(std::initializer_list<Feed> feeds) const { return run({feeds.begin(), feeds.size()}); }
  /// Runs with outputs in the caller's memory. After a failure, what that memory holds is unspecified.
  void run_into(std::span<const Feed> feeds, std::span<Fetch> fetches, const RunOptions* options = nullptr) const;

  /// Writes the trace, stops recording and returns the file's path. Returns "" if it is not recording.
  std::string end_profiling() const;
  /// When recording began, in nanoseconds since 1970; 0 without `enable_profiling`.
  uint64_t profiling_start_time_ns() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The providers that work on this machine, best first.
std::vector<std::string> available_providers();
std::string_view version();

}  // namespace tenspeed
