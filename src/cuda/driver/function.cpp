#include "cuda/driver/function.h"

#include <nvrtc.h>

#include <condition_variable>
#include <map>
#include <vector>

#include "core/check.h"
#include "core/cpu_count.h"

#define NVRTC(function) TENSPEED_FIND(Library::Nvrtc, function)

namespace tenspeed::cuda {
namespace {

/// Lets as many compilers run as there are cores.
class Turn {
 public:
  Turn() {
    std::unique_lock lock(state().mutex);
    state().freed.wait(lock, [] { return state().free > 0; });
    --state().free;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const std::lock_guard lock(state().mutex);
    ++state().free;
    state().freed.notify_one();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable freed;
    int free = usable_cpus().hardware_threads;
  };

  static State& state() {
    static State& shared = *new State();
    return shared;
  }
};

std::string compile(const std::string& source, int architecture) {
  const Turn turn;
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  const auto expect_success = [](nvrtcResult result, const std::string& log = "") {
    if (result != NVRTC_SUCCESS)
      fail(ErrorCode::EPFail, "NVRTC failed: {} {}", NVRTC(nvrtcGetErrorString)(result), log);
  };
  nvrtcProgram program = nullptr;
  expect_success(NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                           texts.data(), names.data()));
  const std::shared_ptr<nvrtcProgram> owner(&program, NVRTC(nvrtcDestroyProgram));
  const std::string target = format("--gpu-architecture=sm_{}", architecture);
  // The kernels fuse a multiplication and an addition where they mean to. Elsewhere each operator rounds, as defined.
  const char* const options[] = {target.c_str(), "--std=c++17", "--device-as-default-execution-space", "--fmad=false"};
  size_t size = 0;
  if (const nvrtcResult result = NVRTC(nvrtcCompileProgram)(program, std::size(options), options)) {
    NVRTC(nvrtcGetProgramLogSize)(program, &size);
    std::string log(size, '\0');
    NVRTC(nvrtcGetProgramLog)(program, log.data());
    expect_success(result, log.substr(0, log.find('\0')));
  }
  expect_success(NVRTC(nvrtcGetCUBINSize)(program, &size));
  std::string code(size, '\0');
  expect_success(NVRTC(nvrtcGetCUBIN)(program, code.data()));
  return code;
}

}  // namespace

const Function& Function::of(const Gpu& gpu, const std::string& source, std::string_view code) {
  static std::mutex mutex;
  static auto& functions = *new std::map<int, std::map<std::string, Function>>();
  const std::lock_guard lock(mutex);
  Function& function = functions[gpu.number][source];
  if (function.code_.valid()) return function;
  function.gpu_ = &gpu;
  if (code.empty()) {
    function.code_ = std::async(std::launch::async, compile, source, gpu.architecture);
  } else {
    std::promise<std::string> known;
    known.set_value(std::string(code));
    function.code_ = known.get_future();
  }
  return function;
}

bool Function::is_compiled() const { return code_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

const std::string* Function::code_if_any() const try { return &code_.get(); } catch (const Error&) {
  return nullptr;
}

CUfunction Function::handle() const {
  const std::lock_guard lock(loading_);
  if (handle_ != nullptr) return handle_;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CALL_DRIVER(cuModuleLoadData, &module, code_.get().data());
  CALL_DRIVER(cuModuleGetFunction, &function, module, "run");
  CALL_DRIVER(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu_->most_shared_bytes);
  return handle_ = function;
}

std::string kernel_source(std::string_view header, std::string_view arguments, int threads, std::string_view body,
                          std::string_view declarations) {
  return format("#include \"{}\"\nusing namespace tenspeed::cuda;\n{}\nKERNEL({}, {}) {{\n{}\n}}\n", header,
                declarations, threads, arguments, body);
}

}  // namespace tenspeed::cuda
