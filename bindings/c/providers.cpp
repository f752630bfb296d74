#include <algorithm>

#include "objects.h"

using ProviderSettings = std::map<std::string, std::string>;

struct OrtCUDAProviderOptionsV2 {
  ProviderSettings settings;
};
struct OrtTensorRTProviderOptionsV2 {
  ProviderSettings settings;
};

/// There is one of each: the CPU, and its provider.
struct OrtHardwareDevice {};
struct OrtEpDevice {};

namespace tenspeed::c {
namespace {

constexpr OrtHardwareDevice kCpu;
constexpr OrtEpDevice kCpuEpDevice;

const OrtKeyValuePairs* no_pairs() {
  static const OrtKeyValuePairs* const pairs = new OrtKeyValuePairs;
  return pairs;
}

/// C has no report in which to find that a provider was passed over, and programs take this failure as their cue.
void append(OrtSessionOptions& options, std::string name, ProviderSettings settings) {
  if (!name.ends_with("ExecutionProvider")) name += "ExecutionProvider";
  const std::vector<std::string> available = available_providers();
  if (std::ranges::find(available, name) == available.end()) {
    fail(ErrorCode::EPFail, "there is no {}; the available ones are {}", name, join(available, ", "));
  }
  options.engine.providers.push_back({std::move(name), std::move(settings)});
}

ProviderSettings updated(ProviderSettings settings, const char* const* keys, const char* const* values, size_t count) {
  for (size_t i = 0; i < count; ++i) settings[text(array(keys, count)[i])] = text(array(values, count)[i]);
  return settings;
}

ProviderSettings settings_of(const OrtCUDAProviderOptions& cuda) {
  constexpr const char* kSearches[] = {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"};
  const auto search = static_cast<size_t>(cuda.cudnn_conv_algo_search);
  require(search < std::size(kSearches), "cudnn_conv_algo_search must be 0, 1 or 2, got {}", search);
  ProviderSettings settings{
      {"device_id", std::to_string(cuda.device_id)},
      {"cudnn_conv_algo_search", kSearches[search]},
      {"gpu_mem_limit", std::to_string(cuda.gpu_mem_limit)},
      {"arena_extend_strategy", cuda.arena_extend_strategy == 1 ? "kSameAsRequested" : "kNextPowerOfTwo"},
      {"do_copy_in_default_stream", cuda.do_copy_in_default_stream != 0 ? "1" : "0"}};
  if (cuda.has_user_compute_stream != 0) {
    settings["user_compute_stream"] = std::to_string(reinterpret_cast<uintptr_t>(cuda.user_compute_stream));
  }
  return settings;
}

/// The options of CUDA and of TensorRT have the same functions.
template <class Options>
void add_options(auto& create, auto& update, auto& update_address, auto& describe, auto& release) {
  set(create, [](Options*& out) { out = new Options; });
  set(update, [](Options& options, const char* const* keys, const char* const* values, size_t count) {
    options.settings = updated(options.settings, keys, values, count);
  });
  set(update_address, [](Options& options, const char* key, void* address) {
    options.settings[text(key)] = std::to_string(reinterpret_cast<uintptr_t>(address));
  });
  set(describe, [](const Options& options, OrtAllocator& allocator, char*& out) {
    std::vector<std::string> pairs;
    for (const auto& [key, value] : options.settings) pairs.push_back(format("{}={}", key, value));
    out = copy_string(join(pairs, ";"), allocator);
  });
  set_releases(release);
}

void add_gpus(OrtApi& api) {
  add_options<OrtCUDAProviderOptionsV2>(api.CreateCUDAProviderOptions, api.UpdateCUDAProviderOptions,
                                        api.UpdateCUDAProviderOptionsWithValue, api.GetCUDAProviderOptionsAsString,
                                        api.ReleaseCUDAProviderOptions);
  add_options<OrtTensorRTProviderOptionsV2>(api.CreateTensorRTProviderOptions, api.UpdateTensorRTProviderOptions,
                                            api.UpdateTensorRTProviderOptionsWithValue,
                                            api.GetTensorRTProviderOptionsAsString, api.ReleaseTensorRTProviderOptions);
  set(api.SessionOptionsAppendExecutionProvider_CUDA,
      [](OrtSessionOptions& options, const OrtCUDAProviderOptions& cuda) {
        append(options, "CUDA", settings_of(cuda));
      });
  set(api.SessionOptionsAppendExecutionProvider_CUDA_V2,
      [](OrtSessionOptions& options, const OrtCUDAProviderOptionsV2& cuda) { append(options, "CUDA", cuda.settings); });
  set(api.SessionOptionsAppendExecutionProvider_TensorRT_V2,
      [](OrtSessionOptions& options, const OrtTensorRTProviderOptionsV2& trt) {
        append(options, "Tensorrt", trt.settings);
      });
}

void add_devices(OrtApi& api) {
  set(api.GetEpDevices, [](auto /*env*/, const OrtEpDevice* const*& devices, size_t& count) {
    static constexpr const OrtEpDevice* kDevices[] = {&kCpuEpDevice};
    devices = kDevices;
    count = std::size(kDevices);
  });
  set(api.SessionOptionsAppendExecutionProvider_V2,
      [](OrtSessionOptions& options, auto /*env*/, auto /*devices*/, size_t /*device_count*/, const char* const* keys,
         const char* const* values, size_t count) { append(options, kCpuProvider, updated({}, keys, values, count)); });
  accept(api.SessionOptionsSetEpSelectionPolicy);
  api.EpDevice_EpName = [](const OrtEpDevice*) { return kCpuProvider; };
  api.EpDevice_EpVendor = [](const OrtEpDevice*) { return "Tenspeed"; };
  api.EpDevice_EpMetadata = api.EpDevice_EpOptions = [](const OrtEpDevice*) { return no_pairs(); };
  api.EpDevice_Device = [](const OrtEpDevice*) { return &kCpu; };
  api.EpDevice_MemoryInfo = [](const OrtEpDevice*, OrtDeviceMemoryType) { return &cpu_memory(); };
  api.HardwareDevice_Type = [](const OrtHardwareDevice*) { return OrtHardwareDeviceType_CPU; };
  api.HardwareDevice_Vendor = [](const OrtHardwareDevice*) { return ""; };
  api.HardwareDevice_VendorId = api.HardwareDevice_DeviceId = [](const OrtHardwareDevice*) { return uint32_t{0}; };
  api.HardwareDevice_Metadata = [](const OrtHardwareDevice*) { return no_pairs(); };
}

}  // namespace

void add_providers(OrtApi& api) {
  set(api.GetAvailableProviders, [](char**& out, int& count) {
    const std::vector<std::string> names = available_providers();
    out = copy_strings(names, default_allocator());
    count = static_cast<int>(names.size());
  });
  set(api.ReleaseAvailableProviders, [](char** names, int count) {
    OrtAllocator& allocator = default_allocator();
    for (int i = 0; i < count && names != nullptr; ++i) allocator.Free(&allocator, names[i]);
    allocator.Free(&allocator, names);
  });
  set(api.SessionOptionsAppendExecutionProvider,
      [](OrtSessionOptions& options, const char* name, const char* const* keys, const char* const* values,
         size_t count) { append(options, text(name), updated({}, keys, values, count)); });
  add_gpus(api);
  add_devices(api);
}

}  // namespace tenspeed::c
