#include "cuda/stream.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "cuda/graph_replay.h"

namespace tenspeed::cuda {
namespace {

static_assert(Stream::kMostWrittenBytes == kMostImmediateBytes);

std::string to_string(const Fault& fault) {
  switch (fault.kind) {
    case Fault::kIndex:
      return format("index {} is out of range for size {}", fault.value, fault.limit);
    case Fault::kDivision:
      return fault.limit == 0 ? "integer division by zero"
                              : format("the integer division {} / -1 overflows", fault.value);
    case Fault::kLength:
      return format("seqlens_k must be below {}, and -1 or more, got {}", fault.limit, fault.value);
    default:
      return format("iou_threshold must be between 0 and 1, got {}",
                    std::bit_cast<float>(static_cast<uint32_t>(fault.value)));
  }
}

}  // namespace

void launch_on(CUstream stream, const CUDA_KERNEL_NODE_PARAMS& kernel) {
  CALL_DRIVER(cuLaunchKernel, kernel.func, kernel.gridDimX, 1, 1, kernel.blockDimX, 1, 1, kernel.sharedMemBytes, stream,
              kernel.kernelParams, nullptr);
}

CudaStream::CudaStream(CudaDevice& device)
    : device_(device),
      own_stream_(device.options().user_stream ? nullptr : create_stream(gpu())),
      stream_(own_stream_ ? own_stream_.get() : reinterpret_cast<CUstream>(*device.options().user_stream)),
      pool_(std::make_shared<Pool>(device.budget(), device.options().rounds_to_powers_of_two,
                                   !device.options().profile.empty())),
      staging_(gpu(), stream_),
      fault_(allocate_pinned(gpu(), sizeof(Fault))),
      default_stream_reached_(create_event(gpu())),
      last_run_done_(create_event(gpu())) {
  *sink(0).fault = {};
}

CudaStream::~CudaStream() {
  // Not the stream itself, which its owner may have destroyed.
  const Current current(gpu());
  DRIVER(cuEventSynchronize)(last_run_done_.get());
}

void CudaStream::upload(void* device, const void* host, size_t bytes) {
  const Current current(gpu());
  staging_.upload(device, host, bytes);
}

void CudaStream::write(void* device, const void* host, size_t bytes) {
  if (write_ == nullptr) {
    write_ = &device_.function(
        kernel_source("numbers.cuh", "WriteArguments", kMostImmediateBytes,
                      "if (thread_index() < a.size) a.target[thread_index()] = a.bytes[thread_index()];"));
  }
  WriteArguments arguments{static_cast<unsigned char*>(device), static_cast<int>(bytes)};
  std::memcpy(arguments.bytes, host, bytes);
  launch(*write_, {1, kMostImmediateBytes}, &arguments);
}

void CudaStream::download(void* host, const void* device, size_t bytes) {
  const Current current(gpu());
  staging_.download(host, device, bytes);
  if (bytes > 0) throw_any_fault();
}

void CudaStream::copy(void* target, const void* source, size_t bytes) {
  const Current current(gpu());
  if (bytes > 0) CALL_DRIVER(cuMemcpyDtoDAsync, device_address(target), device_address(source), bytes, stream_);
}

void CudaStream::synchronize() {
  const Current current(gpu());
  CALL_DRIVER(cuStreamSynchronize, stream_);
  throw_any_fault();
}

void CudaStream::throw_any_fault() {
  if (sink(0).fault->kind == Fault::kNone) return;
  // Until the stream is idle, the kernel that found it may still be writing.
  CALL_DRIVER(cuStreamSynchronize, stream_);
  const Fault fault = std::exchange(*sink(0).fault, {});
  fail(ErrorCode::InvalidArgument, "{}: {}", device_.site(fault.site), to_string(fault));
}

void CudaStream::begin_run(const RunOptions& options) {
  const Current current(gpu());
  try {
    throw_any_fault();
  } catch (...) {
    rethrow_at("an earlier asynchronous run failed");
  }
  auto* ready = static_cast<CUevent>(options.wait_event);
  if (ready == nullptr && own_stream_) {
    // PyTorch and CuPy work there unless they are told otherwise.
    ready = default_stream_reached_.get();
    CALL_DRIVER(cuEventRecord, ready, CU_STREAM_LEGACY);
  }
  if (ready != nullptr) CALL_DRIVER(cuStreamWaitEvent, stream_, ready, 0);
  if (options.start_event != nullptr) CALL_DRIVER(cuEventRecord, static_cast<CUevent>(options.start_event), stream_);
}

void CudaStream::end_run(const RunOptions& options) {
  const Current current(gpu());
  if (options.done_event != nullptr) CALL_DRIVER(cuEventRecord, static_cast<CUevent>(options.done_event), stream_);
  if (options.asynchronous) CALL_DRIVER(cuEventRecord, last_run_done_.get(), stream_);
  if (device_.after_run) device_.after_run();
}

std::unique_ptr<Replay> CudaStream::record(std::span<const DeviceCall> calls) {
  return device_.options().uses_graphs ? record_graph(*this, calls) : nullptr;
}

void CudaStream::launch(const Function& function, const Grid& grid, const void* arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) fail(ErrorCode::NotImplemented, "a kernel needs {} blocks, over 2^31", grid.blocks);
  const Current current(gpu());
  void* parameters[] = {const_cast<void*>(arguments)};
  const CUDA_KERNEL_NODE_PARAMS kernel{.func = function.handle(),
                                       .gridDimX = static_cast<unsigned>(grid.blocks),
                                       .gridDimY = 1,
                                       .gridDimZ = 1,
                                       .blockDimX = static_cast<unsigned>(grid.threads),
                                       .blockDimY = 1,
                                       .blockDimZ = 1,
                                       .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
                                       .kernelParams = parameters};
  recorder != nullptr ? recorder->launch(kernel) : launch_on(stream_, kernel);
}

}  // namespace tenspeed::cuda
