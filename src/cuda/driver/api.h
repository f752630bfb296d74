#pragma once

// NVIDIA's libraries are opened at run time, so that one build serves machines with and without them.

#include <cuda.h>

#include <string>

#define TENSPEED_QUOTE(name) #name
/// The function of that name, which is looked up once. Headers rename functions to their current versions, so the
/// name is expanded first.
#define TENSPEED_FIND(library, function)                                                              \
  ([] {                                                                                               \
    static void* const kAddress = ::tenspeed::cuda::find_function(library, TENSPEED_QUOTE(function)); \
    return reinterpret_cast<decltype(&function)>(kAddress);                                           \
  }())
#define DRIVER(function) TENSPEED_FIND(::tenspeed::cuda::Library::Driver, function)
/// Calls the driver, and throws EPFail if that fails.
#define CALL_DRIVER(function, ...) ::tenspeed::cuda::check(DRIVER(function)(__VA_ARGS__), #function)

namespace tenspeed::cuda {

enum class Library { Driver, Nvrtc, CublasLt, Cudnn };

/// Opens them all and starts the driver. Throws EPFail, saying what is missing or too old.
void open_libraries();

void* find_function(Library library, const char* name);

void check(CUresult result, const char* call);

/// Of all four.
std::string library_versions();

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace tenspeed::cuda
