#pragma once

#include "cuda/device.h"
#include "cuda/driver/staging.h"
#include "cuda/kernels/arguments.h"

namespace tenspeed::cuda {

struct Grid {
  int64_t blocks;
  int threads = kThreads;
  size_t shared_bytes = 0;
};

/// Takes a stream's work while a graph is recorded or updated.
class Recorder {
 public:
  virtual ~Recorder() = default;

  virtual void launch(const CUDA_KERNEL_NODE_PARAMS& kernel) = 0;
  virtual CUstream stream_for_library() = 0;
};

void launch_on(CUstream stream, const CUDA_KERNEL_NODE_PARAMS& kernel);

class CudaStream final : public Stream {
 public:
  explicit CudaStream(CudaDevice& device);
  ~CudaStream() override;

  static CudaStream& of(const Frame& frame) { return static_cast<CudaStream&>(*frame.stream); }

  std::shared_ptr<void> allocate(size_t bytes) override { return pool_->allocate(bytes); }
  void upload(void* device, const void* host, size_t bytes) override;
  void write(void* device, const void* host, size_t bytes) override;
  void download(void* host, const void* device, size_t bytes) override;
  void copy(void* target, const void* source, size_t bytes) override;
  void synchronize() override;
  void begin_run(const RunOptions& options) override;
  void end_run(const RunOptions& options) override;
  std::unique_ptr<Replay> record(std::span<const DeviceCall> calls) override;

  /// `arguments` is the kernel's one parameter. It is copied.
  void launch(const Function& function, const Grid& grid, const void* arguments);
  /// Where a library is to queue its work now.
  CUstream for_library() const { return recorder != nullptr ? recorder->stream_for_library() : stream_; }
  FaultSink sink(int site) const { return {static_cast<Fault*>(fault_.get()), site}; }

  const Gpu& gpu() const { return device_.gpu(); }
  CUstream handle() const { return stream_; }

  Recorder* recorder = nullptr;

 private:
  void throw_any_fault();

  CudaDevice& device_;
  OwnedStream own_stream_;
  CUstream stream_;
  std::shared_ptr<Pool> pool_;
  Staging staging_;
  std::shared_ptr<void> fault_;
  OwnedEvent default_stream_reached_;
  OwnedEvent last_run_done_;
  const Function* write_ = nullptr;
};

}  // namespace tenspeed::cuda
