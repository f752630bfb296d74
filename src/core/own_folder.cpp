#include "core/own_folder.h"

#ifdef __GLIBC__
#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#endif

namespace tenspeed {

std::string own_folder() {
#ifdef __GLIBC__
  static const char kHere = 0;
  Dl_info symbol;
  link_map* object = nullptr;
  if (dladdr1(&kHere, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) return "";
  std::error_code ignored;
  return std::filesystem::canonical(*object->l_name != 0 ? object->l_name : "/proc/self/exe", ignored).parent_path();
#else
  return "";
#endif
}

}  // namespace tenspeed
