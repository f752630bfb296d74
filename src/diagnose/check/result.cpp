#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "diagnose/check.h"

namespace tenspeed::diagnose {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Input, name, type, made_up)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Run, level, precision, provider, verdict, error, tolerance, note)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Finding, kind, fails, message, node, op, nodes, within, level,
                                   precision, provider, pass_name, kernel, error, option)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Expectation, name, verdict, error, tolerance)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Layer, name, node, op, error, own_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckResult::Comparison, original, converted, error, tolerance, layers)

namespace {

using Json = nlohmann::json;

void spell_out_infinities(Json& json) {
  if (json.is_number_float() && std::isinf(json.get<double>())) json = "Infinity";
  if (json.is_structured()) std::for_each(json.begin(), json.end(), spell_out_infinities);
}

}  // namespace

bool CheckResult::ok() const { return std::ranges::none_of(findings, &Finding::fails); }

std::string to_json(const CheckResult& result) {
  Json json = {{"ok", result.ok()},
               {"inputs", result.inputs},
               {"runs", result.runs},
               {"expected", result.expected},
               {"against", result.against ? Json(*result.against) : Json()},
               {"findings", result.findings},
               {"repro", result.repro.empty() ? Json() : Json(result.repro)}};
  spell_out_infinities(json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tenspeed::diagnose
