#include "session/gpu_library.h"

#include <cstdlib>
#include <filesystem>

#include "core/check.h"
#include "core/files.h"
#include "core/own_folder.h"
#include "core/shared_library.h"
#include "tenspeed/session.h"

namespace tenspeed {
namespace {

constexpr std::string_view kFileName = "libtenspeed_cuda.so";

/// It lies beside the Python module, in a prefix's `lib`, or, for a wheel's command, in that prefix's site-packages.
std::string find_library() {
  const std::string own = own_folder();
  std::vector<std::string> folders{own, own + "/..", own + "/../lib", own + "/../lib64"};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(own + "/../lib", ignored)) {
    if (entry.path().filename().string().starts_with("python3"))
      folders.push_back(entry.path() / "site-packages/tenspeed");
  }
  for (const std::string& folder : folders) {
    std::string path = tenspeed::format("{}/{}", folder, kFileName);
    if (!own.empty() && status_of(path)) return path;
  }
  fail(ErrorCode::EPFail, "this build has no {}, which needs the CUDA toolkit's headers", kFileName);
}

struct Attempt {
  GpuLibrary* library = nullptr;
  std::string reason;
};

Attempt open_library() try {
  auto* open = reinterpret_cast<OpenGpuLibrary*>(find_symbol(open_shared_library(find_library()), kOpenGpuLibrary));
  return {open(std::string(version()).c_str())};
} catch (const Error& error) {
  return {nullptr, error.what()};
}

}  // namespace

GpuLibrary& gpu_library() {
  const char* consent = std::getenv("TENSPEED_UNTESTED_GPU");
  if (consent == nullptr || std::string_view(consent) != "1") {
    fail(ErrorCode::EPFail, "it has not been tested on a real GPU, so it is offered only with TENSPEED_UNTESTED_GPU=1");
  }
  static const Attempt kAttempt = open_library();
  if (kAttempt.library == nullptr) throw Error(ErrorCode::EPFail, kAttempt.reason);
  return *kAttempt.library;
}

}  // namespace tenspeed
