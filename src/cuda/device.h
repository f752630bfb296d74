#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "cuda/driver/function.h"
#include "cuda/driver/memory.h"
#include "cuda/options.h"
#include "runtime/device.h"

namespace tenspeed::cuda {

/// A GPU as one session uses it.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(Options options);
  ~CudaDevice() override;

  std::shared_ptr<void> allocate(size_t bytes) override { return budget_->allocate(bytes); }
  std::unique_ptr<Stream> create_stream() override;
  std::optional<int> number() const override { return gpu_.number; }
  void check_holds(const Tensor& tensor) const override;

  const Gpu& gpu() const { return gpu_; }
  const Options& options() const { return options_; }
  const std::shared_ptr<Budget>& budget() const { return budget_; }
  /// The GPU and the options, for errors.
  const std::string& description() const { return description_; }

  const Function& function(const std::string& source);
  /// All that the session has asked for, by their sources.
  std::map<std::string, const Function*> functions() const;
  size_t function_count() const;

  /// A copy of the bytes on the GPU. Equal tables share one.
  std::shared_ptr<void> table(std::string bytes);

  /// A number by which a kernel can say where it has found bad data.
  int add_site(std::string name);
  std::string site(int number) const;

  /// If set, is called after each run, on any thread.
  std::function<void()> after_run;

 private:
  Options options_;
  const Gpu& gpu_;
  std::string description_;
  std::shared_ptr<Budget> budget_;

  mutable std::mutex mutex_;
  std::map<std::string, const Function*> functions_;
  std::map<std::string, std::shared_ptr<void>> tables_;
  OwnedStream table_stream_;
  std::deque<std::string> sites_;
};

}  // namespace tenspeed::cuda
