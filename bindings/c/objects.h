#pragma once

// What stands behind the opaque pointers that more than one file uses.

#include <map>
#include <vector>

#include "boundary.h"
#include "tenspeed/session.h"

struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(std::map<std::string, std::string> pairs = {}) : entries(std::move(pairs)) { list(); }
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  /// After a change of `entries`.
  void list();

  std::map<std::string, std::string> entries;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

struct OrtLogger {
  void log(int level, const std::string& message, const std::string& location = "") const;

  int severity = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  OrtLoggingFunction function = nullptr;  ///< null for stderr
  void* parameter = nullptr;
};

struct OrtThreadingOptions {
  int threads = 0;
  bool flushes_denormals = false;
};

struct OrtEnv {
  OrtLogger logger;
  OrtThreadingOptions threading;
};

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory_type = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
};

struct OrtValue {
  tenspeed::Value value;
  int device = tenspeed::kOnHost;
};

struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

struct OrtSessionOptions {
  tenspeed::SessionOptions engine;
  OrtLogger logger{.severity = -1};  ///< what it leaves open comes from the environment
  bool has_own_threads = true;
  bool has_memory_pattern = true;
  ExecutionMode execution_mode = ORT_SEQUENTIAL;
  std::vector<const OrtCustomOpDomain*> domains;
};

struct OrtSession {
  std::shared_ptr<const tenspeed::Session> engine;
  std::shared_ptr<class OrtBackgroundRuns> background;
};

namespace tenspeed::c {

std::shared_ptr<OrtBackgroundRuns> make_background_runs();

const OrtMemoryInfo& cpu_memory();
/// That of a GPU's number, or of kOnHost.
const OrtMemoryInfo& memory_of(int device);
/// The reverse. Throws unless the memory is the host's or a CUDA device's.
int device_of(const OrtMemoryInfo& memory);
/// Throws if it lies on a GPU.
const Value& on_host(const OrtValue& value);
/// Throws unless the CPU can address that memory.
void require_host_memory(const OrtMemoryInfo& memory);

/// Whether the allocator is Tenspeed's own.
bool is_default(const OrtAllocator& allocator);
OrtAllocator& default_allocator();
/// These throw if the allocator gives nothing.
void* allocate_with(OrtAllocator& allocator, size_t bytes);
char* copy_string(std::string_view string, OrtAllocator& allocator);
/// An array of copies, or null for none.
char** copy_strings(std::span<const std::string> strings, OrtAllocator& allocator);

/// Throws if the number is unknown.
DType to_dtype(ONNXTensorElementDataType type);
ONNXTensorElementDataType to_element_type(DType dtype);
DeclaredType type_of_value(const Value& value);
OrtTypeInfo* make_type_info(const DeclaredType& type);

/// For `SessionOptions::custom_operators`.
std::vector<std::shared_ptr<const CustomOperator>> custom_operators_of(const OrtSessionOptions& options);
/// Calls the library's RegisterCustomOps. Returns the library's handle.
void* register_custom_library(OrtSessionOptions& options, const std::string& path);

}  // namespace tenspeed::c
