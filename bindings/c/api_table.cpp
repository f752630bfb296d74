#include "boundary.h"
#include "tenspeed/session.h"

namespace tenspeed::c {
namespace {

OrtApi make_table() {
  OrtApi api{};
#define TENSPEED_SLOT(result, name, parameters)
#define TENSPEED_REFUSED(name) \
  api.name = [] { return make_status(ORT_NOT_IMPLEMENTED, #name " is not implemented in Tenspeed"); };
#define TENSPEED_EMPTY(name) api.name = []() -> const void* { return nullptr; };
#include "tenspeed/c_api_slots.h"
  for (const auto add :
       {add_custom_operators, add_environments, add_kernel_access, add_key_value_pairs, add_memory, add_providers,
        add_runs, add_session_options, add_sessions, add_statuses, add_type_info, add_values}) {
    add(api);
  }
  api.GetBuildInfoString = [] {
    static const std::string* const info = new std::string(format("Tenspeed {}", version()));
    return info->c_str();
  };
  return api;
}

/// Each version only appends to the one before, so one table serves them all.
const OrtApi* get_api(uint32_t version) {
  static const OrtApi table = make_table();
  return version >= 1 && version <= ORT_API_VERSION ? &table : nullptr;
}

}  // namespace

const OrtApiBase& api_base() {
  static_assert(ORT_API_VERSION == 32, "programs read the API's version from the release's");
  static constexpr OrtApiBase kBase{get_api, [] { return "1.32.0"; }};
  return kBase;
}

}  // namespace tenspeed::c
