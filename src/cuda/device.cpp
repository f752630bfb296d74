#include "cuda/device.h"

#include "core/check.h"
#include "cuda/stream.h"

namespace tenspeed::cuda {
namespace {

constexpr size_t kMostTables = 4096;

const Gpu& gpu_for(const Options& options) try { return Gpu::at(options.device); } catch (...) {
  rethrow_at("option 'device_id'");
}

}  // namespace

CudaDevice::CudaDevice(Options options)
    : options_(std::move(options)),
      gpu_(gpu_for(options_)),
      description_(format("GPU {} ({}{}{})", gpu_.number, gpu_.name, options_.text.empty() ? "" : "; ", options_.text)),
      budget_(std::make_shared<Budget>(gpu_, options_.memory_limit, description_)) {
  if (options_.user_stream.value_or(0) == 0) return;
  const Current current(gpu_);
  CUcontext context = nullptr;
  DRIVER(cuStreamGetCtx)(reinterpret_cast<CUstream>(*options_.user_stream), &context);
  require(context == gpu_.context, "option 'user_compute_stream': expected a stream of {}, got another's",
          description_);
}

CudaDevice::~CudaDevice() {
  // No compiler may be running when the process ends.
  for (const auto& [source, function] : functions_) function->wait();
}

std::unique_ptr<Stream> CudaDevice::create_stream() { return std::make_unique<CudaStream>(*this); }

void CudaDevice::check_holds(const Tensor& tensor) const {
  if (tensor.size() == 0) return;
  unsigned type = 0;
  int number = 0;
  CUdeviceptr start = 0;
  size_t size = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&type, &number, &start, &size};
  const CUdeviceptr address = device_address(tensor.raw());
  const Current current(gpu_);
  CALL_DRIVER(cuPointerGetAttributes, std::size(names), names, values, address);
  require(type == CU_MEMORYTYPE_DEVICE, "expected {} in the memory of {}, got the address {:#x}, which is on no GPU",
          tensor, description_, address);
  require(number == gpu_.number, "expected {} in the memory of {}, got an address on GPU {}", tensor, description_,
          number);
  require(size == 0 || tensor.byte_size() <= start + size - address,
          "{} needs {} bytes on {}, but its allocation ends after {}", tensor, tensor.byte_size(), description_,
          start + size - address);
}

const Function& CudaDevice::function(const std::string& source) {
  const std::lock_guard lock(mutex_);
  if (const auto found = functions_.find(source); found != functions_.end()) return *found->second;
  return *functions_.emplace(source, &Function::of(gpu_, source)).first->second;
}

std::map<std::string, const Function*> CudaDevice::functions() const {
  const std::lock_guard lock(mutex_);
  return functions_;
}

size_t CudaDevice::function_count() const {
  const std::lock_guard lock(mutex_);
  return functions_.size();
}

std::shared_ptr<void> CudaDevice::table(std::string bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto found = tables_.find(bytes); found != tables_.end()) return found->second;
  if (tables_.size() >= kMostTables)
    std::erase_if(tables_, [](const auto& entry) { return entry.second.use_count() == 1; });
  // A stream of its own, so that the copy waits for no other work.
  if (!table_stream_) table_stream_ = cuda::create_stream(gpu_);
  std::shared_ptr<void> block = allocate(bytes.size());
  const Current current(gpu_);
  CALL_DRIVER(cuMemcpyHtoDAsync, device_address(block.get()), bytes.data(), bytes.size(), table_stream_.get());
  CALL_DRIVER(cuStreamSynchronize, table_stream_.get());
  return tables_[std::move(bytes)] = std::move(block);
}

int CudaDevice::add_site(std::string name) {
  const std::lock_guard lock(mutex_);
  sites_.push_back(std::move(name));
  return static_cast<int>(sites_.size()) - 1;
}

std::string CudaDevice::site(int number) const {
  const std::lock_guard lock(mutex_);
  return sites_.at(number);
}

}  // namespace tenspeed::cuda
