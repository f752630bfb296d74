#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/check.h"

namespace tenspeed {

void* open_shared_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) fail(ErrorCode::Fail, "{}: cannot be loaded: {}", path, dlerror());
  return library;
}

void* find_symbol(void* library, const std::string& name) {
  void* symbol = dlsym(library != nullptr ? library : RTLD_DEFAULT, name.c_str());
  if (symbol == nullptr) fail(ErrorCode::Fail, "expected a function {}, got none: {}", name, dlerror());
  return symbol;
}

}  // namespace tenspeed
