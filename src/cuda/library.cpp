// The entry point of libtenspeed_cuda.

#include <map>
#include <mutex>

#include "core/check.h"
#include "cuda/device.h"
#include "cuda/provider.h"
#include "runtime/gpu_library.h"

namespace tenspeed::cuda {
namespace {

class CudaLibrary final : public GpuLibrary {
 public:
  int device_count() const override { return Gpu::count(); }

  std::unique_ptr<Provider> create_provider(const ProviderChoice& choice, const SessionOptions& session) override {
    return make_provider(parse_options(choice), session);
  }

  Device& device(int device) override {
    const int number = Gpu::at(device).number;
    const std::lock_guard lock(mutex_);
    return devices_.try_emplace(number, Options{.device = number}).first->second;
  }

  void copy(int device, void* target, const void* source, size_t bytes) override {
    const Current current(Gpu::at(device));
    CALL_DRIVER(cuMemcpyAsync, device_address(target), device_address(source), bytes, CU_STREAM_LEGACY);
    CALL_DRIVER(cuStreamSynchronize, CU_STREAM_LEGACY);
  }

  void synchronize_device(int device) override {
    const Current current(Gpu::at(device));
    check(DRIVER(cuCtxSynchronize)(), "cuCtxSynchronize");
  }

  std::shared_ptr<void> create_stream(int device) override { return cuda::create_stream(Gpu::at(device)); }

  void wait_for(int device, void* stream, void* event) override {
    const Current current(Gpu::at(device));
    CALL_DRIVER(cuStreamWaitEvent, static_cast<CUstream>(stream), static_cast<CUevent>(event), 0);
  }

  void record(int device, void* stream, void* event) override {
    const Current current(Gpu::at(device));
    CALL_DRIVER(cuEventRecord, static_cast<CUevent>(event), static_cast<CUstream>(stream));
  }

  void synchronize_stream(int device, void* stream) override {
    const Current current(Gpu::at(device));
    CALL_DRIVER(cuStreamSynchronize, static_cast<CUstream>(stream));
  }

  std::shared_ptr<void> create_event(int device) override { return cuda::create_event(Gpu::at(device), true); }

  bool is_done(int device, void* event) override {
    const Current current(Gpu::at(device));
    const CUresult result = DRIVER(cuEventQuery)(static_cast<CUevent>(event));
    if (result != CUDA_ERROR_NOT_READY) check(result, "cuEventQuery");
    return result == CUDA_SUCCESS;
  }

  void synchronize_event(int device, void* event) override {
    const Current current(Gpu::at(device));
    CALL_DRIVER(cuEventSynchronize, static_cast<CUevent>(event));
  }

  double seconds_between(int device, void* start, void* end) override {
    const Current current(Gpu::at(device));
    float milliseconds = 0;
    CALL_DRIVER(cuEventElapsedTime, &milliseconds, static_cast<CUevent>(start), static_cast<CUevent>(end));
    return milliseconds / 1e3;
  }

 private:
  std::mutex mutex_;
  std::map<int, CudaDevice> devices_;
};

}  // namespace
}  // namespace tenspeed::cuda

extern "C" tenspeed::GpuLibrary* tenspeed_open_gpu_library(const char* version) {
  using namespace tenspeed;
  if (std::string_view(version) != TENSPEED_VERSION) {
    fail(ErrorCode::EPFail, "expected libtenspeed_cuda.so of version {}, got {}", version, TENSPEED_VERSION);
  }
  static GpuLibrary* const kLibrary = (cuda::open_libraries(), new cuda::CudaLibrary());
  return kLibrary;
}
