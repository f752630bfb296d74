// Each kernel is compiled twice: by the real NVRTC, which must accept it, and by g++, to be run. The results are kept.

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "emulator.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::map<std::string, std::string> headers;
  std::string log = {};
  std::string code = {};
};

namespace {

namespace fs = std::filesystem;

// A misaligned access traps, as it does on a GPU.
constexpr const char* kCompiler =
    "g++ -std=c++17 -O1 -mf16c -mfma -ffp-contract=off -fwrapv -fno-strict-aliasing -w -fPIC -shared "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error -fno-gnu-unique -fno-semantic-interposition "
    "-fno-exceptions -nostdlib -I" EMULATOR_FOLDER;

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::string with_includes(const _nvrtcProgram& program, const std::string& text) {
  std::string all = text;
  for (const auto& [name, header] : program.headers) {
    if (text.find("#include \"" + name) != std::string::npos || text.find("#include <" + name) != std::string::npos)
      all += with_includes(program, header);
  }
  return all;
}

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(library, #function))

bool compile_for_gpu(_nvrtcProgram& program, int count, const char* const* options, const fs::path& cubin) {
  static void* const library = dlopen(REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  emulator::expect(library != nullptr, "the real NVRTC cannot be loaded");
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : program.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)
  (&real, program.source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(), names.data());
  const bool compiles = REAL(nvrtcCompileProgram)(real, count, options) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiles ? REAL(nvrtcGetCUBINSize) : REAL(nvrtcGetProgramLogSize))(real, &size);
  std::string output(size, '\0');
  (compiles ? REAL(nvrtcGetCUBIN) : REAL(nvrtcGetProgramLog))(real, output.data());
  REAL(nvrtcDestroyProgram)(&real);
  if (compiles) std::ofstream(cubin, std::ios::binary) << output;
  if (!compiles) program.log = output;
  return compiles;
}

bool compile_for_cpu(_nvrtcProgram& program, const fs::path& library) {
  const fs::path folder = library.string() + "." + std::to_string(gettid());
  fs::create_directories(folder);
  for (const auto& [name, text] : program.headers) {
    if (name != "machine.cuh") std::ofstream(folder / name) << text;
  }
  std::ofstream(folder / "kernel.cpp") << program.source;
  const bool compiles =
      std::system(("cd '" + folder.string() + "' && " + kCompiler + " kernel.cpp -o kernel.so -lm 2>log").c_str()) == 0;
  if (compiles) fs::rename(folder / "kernel.so", library);
  program.log = read_file(folder / "log");
  fs::remove_all(folder);
  return compiles;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "NVRTC_ERROR_COMPILATION"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int count,
                               const char* const* headers, const char* const* names) {
  *program = new _nvrtcProgram{source};
  for (int i = 0; i < count; ++i) (*program)->headers[names[i]] = headers[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  emulator::count("compilations");
  std::string key = with_includes(*program, program->source) + kCompiler + read_file(EMULATOR_FOLDER "/machine.cuh");
  for (int i = 0; i < count; ++i) key += options[i];
  fs::create_directories(KERNEL_CACHE);
  const std::string stem = KERNEL_CACHE "/" + std::to_string(std::hash<std::string>()(key));
  if (!fs::exists(stem + ".so")) {
    std::ofstream(stem + ".cu") << program->source;
    if (!compile_for_gpu(*program, count, options, stem + ".cubin") || !compile_for_cpu(*program, stem + ".so"))
      return NVRTC_ERROR_COMPILATION;
  }
  const std::string library = read_file(stem + ".so");
  const size_t size = library.size();
  program->code = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->code.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  program->code.copy(code, program->code.size());
  return NVRTC_SUCCESS;
}
