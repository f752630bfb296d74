#include "tenspeed/report.h"

#include <nlohmann/json.hpp>

namespace tenspeed {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Provider, name, available, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Refusal, provider, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Node, name, op, provider, kernel, sources, refusals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Copy, value, from, to)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Pass, name, rewrites)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Cache, status, reason, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Choice, node, kernel, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Gpu, device, precision, builder, engine_cache, timing_cache, choices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, instruction_set, precision, precision_reason, threads, providers, passes,
                                   nodes, copies, cache, gpu)

std::string to_json(const Report& report) {
  return nlohmann::json(report).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tenspeed
