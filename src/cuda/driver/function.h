#pragma once

#include <future>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "cuda/driver/gpu.h"

namespace tenspeed::cuda {

struct KernelFile {
  const char* name;
  const char* text;
};

/// The files of src/cuda/kernels, which the build embeds.
std::span<const KernelFile> kernel_files();

/// A generated kernel. NVRTC compiles it on another thread, so that a plan's kernels are compiled side by side.
class Function {
 public:
  /// One for each source and GPU, which lasts as long as the process. `code` is what an earlier compiler made of it.
  static const Function& of(const Gpu& gpu, const std::string& source, std::string_view code = {});

  bool is_compiled() const;
  void wait() const { code_.wait(); }
  /// Waits for the compiler. Null if that has failed.
  const std::string* code_if_any() const;
  /// Waits for the compiler, and throws if that has failed. The context must be current.
  CUfunction handle() const;

 private:
  const Gpu* gpu_ = nullptr;
  std::shared_future<std::string> code_;
  mutable std::mutex loading_;
  mutable CUfunction handle_ = nullptr;
};

/// The source of a kernel whose body can name `a`, its arguments, and all that the header declares.
std::string kernel_source(std::string_view header, std::string_view arguments, int threads, std::string_view body,
                          std::string_view declarations = {});

}  // namespace tenspeed::cuda
