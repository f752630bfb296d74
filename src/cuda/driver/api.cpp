#include "cuda/driver/api.h"

#include <array>
#include <cstdlib>
#include <vector>

#include "core/check.h"
#include "core/own_folder.h"
#include "core/shared_library.h"

namespace tenspeed::cuda {
namespace {

constexpr std::array kFileNames = {"libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"};
constexpr int kLeastDriverVersion = 13000;

std::array<void*, kFileNames.size()> handles;

void* open_library(const std::string& name) {
  std::vector<std::string> paths;
  if (const char* folder = std::getenv("TENSPEED_CUDA_LIBRARY_PATH")) {
    paths = {format("{}/{}", folder, name)};
  } else {
    // NVIDIA's wheels lie beside ours.
    paths = {name, format("{}/../nvidia/cu13/lib/{}", own_folder(), name),
             format("{}/../nvidia/cudnn/lib/{}", own_folder(), name)};
  }
  std::string first_failure;
  for (const std::string& path : paths) {
    try {
      return open_shared_library(path);
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  const bool is_driver = name == kFileNames[0];
  fail(ErrorCode::EPFail, "{}; it comes with {}", first_failure,
       is_driver ? "NVIDIA's driver" : "CUDA 13 and cuDNN 9, or with pip install 'tenspeed[cuda]'");
}

int driver_version() {
  int version = 0;
  CALL_DRIVER(cuDriverGetVersion, &version);
  return version;
}

}  // namespace

void open_libraries() {
  // The others take long to load, so they wait until there is a GPU.
  handles[0] = open_library(kFileNames[0]);
  if (const int version = driver_version(); version < kLeastDriverVersion) {
    fail(ErrorCode::EPFail, "expected a driver for CUDA 13.0 or later, got one for {}.{}", version / 1000,
         version % 1000 / 10);
  }
  CALL_DRIVER(cuInit, 0);
  for (size_t i = 1; i < handles.size(); ++i) handles[i] = open_library(kFileNames[i]);
}

void* find_function(Library library, const char* name) try {
  return find_symbol(handles[static_cast<size_t>(library)], name);
} catch (const Error& error) {
  fail(ErrorCode::EPFail, "{}: {}", kFileNames[static_cast<size_t>(library)], error.what());
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  DRIVER(cuGetErrorString)(result, &text);
  fail(ErrorCode::EPFail, "{} failed: {} ({})", call, text != nullptr ? text : "unknown error",
       static_cast<int>(result));
}

std::string library_versions() {
  const auto version_of = [](Library library, const char* function) {
    return reinterpret_cast<size_t (*)()>(find_function(library, function))();
  };
  int major = 0;
  int minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(find_function(Library::Nvrtc, "nvrtcVersion"))(&major, &minor);
  return format("driver {}, NVRTC {}.{}, cuBLASLt {}, cuDNN {}", driver_version(), major, minor,
                version_of(Library::CublasLt, "cublasLtGetVersion"), version_of(Library::Cudnn, "cudnnGetVersion"));
}

}  // namespace tenspeed::cuda
