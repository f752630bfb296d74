#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "diagnose/explain/explanation.h"

namespace tenspeed::diagnose {
namespace {

using Json = nlohmann::ordered_json;
using Kind = GraphView::Kind;

constexpr const char* kKindNames[] = {"input", "overridable", "output", "operator", "fused", "copy"};
constexpr const char* kRoleNames[] = {"kernel", "body", "layout_copy", "transfer"};

double milliseconds(double seconds) { return std::round(seconds * 1e9) / 1e6; }
double rounded(double number) { return std::round(number * 1e4) / 1e4; }
Json billions_or_null(double rate) { return rate > 0 ? Json(rounded(rate / 1e9)) : Json(); }

Json names_of(const std::vector<int>& positions, const GraphView& view) {
  Json names = Json::array();
  for (const int position : positions) names.push_back(view.nodes[position].name);
  return names;
}

template <class Items, class Convert>
Json array_of(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json step_json(const TimedStep& step, const Explanation& explanation) {
  const Roof roof = explanation.roof_of(step);
  const bool has_roof = roof.flops_per_second > 0 && step.seconds > 0;
  Json json;
  json["node"] = explanation.after.nodes[step.node].name;
  json["op"] = step.op;
  json["provider"] = step.provider;
  json["kernel"] = step.kernel;
  json["role"] = kRoleNames[static_cast<size_t>(step.role)];
  json["calls"] = step.calls;
  json["ms"] = milliseconds(step.seconds);
  json["flops"] = std::llround(step.flops);
  json["integer"] = step.multiplies_integers();
  json["bytes"] = std::llround(step.bytes);
  json["bound"] = has_roof ? Json(roof.is_memory ? "memory" : "arithmetic") : Json();
  json["share_of_roof"] = has_roof ? Json(rounded(step.flops / step.seconds / roof.flops_per_second)) : Json();
  json["host_bytes"] = step.held.host;
  json["device_bytes"] = step.held.device;
  return json;
}

Json peaks_json(const Peaks& peaks) {
  Json json;
  json["provider"] = peaks.provider;
  json["gflops_per_second"] = billions_or_null(peaks.flops_per_second);
  json["integer_gops_per_second"] = billions_or_null(peaks.integer_ops_per_second);
  json["memory_gb_per_second"] = billions_or_null(peaks.memory_bytes_per_second);
  json["cache_gb_per_second"] = billions_or_null(peaks.cache_bytes_per_second);
  return json;
}

Json summary_json(const Explanation& explanation) {
  const GraphView& after = explanation.after;
  const Report& report = explanation.report;
  Json json;
  json["model"] = explanation.model;
  json["findings"] = array_of(explanation.findings, [&](const Finding& finding) {
    Json item;
    item["kind"] = finding.kind;
    item["share"] = rounded(finding.share);
    item["text"] = finding.text;
    item["advice"] = finding.advice;
    item["nodes"] = names_of(finding.nodes, after);
    return item;
  });
  json["inputs"] = Json::object();
  for (const GraphView::Node& node : after.nodes) {
    if (node.kind == Kind::Input) json["inputs"][node.name] = node.outputs[0].type;
  }
  json["providers"] = Json::array();
  for (const Report::Provider& provider : report.providers) {
    if (provider.available) json["providers"].push_back(provider.name);
  }
  json["device"] = report.gpu.device.empty() ? Json() : Json(report.gpu.device);
  json["instruction_set"] = report.instruction_set;
  json["precision"] = report.precision;
  json["threads"] = report.threads;
  json["runs"] = explanation.runs;
  json["latency_ms"] = milliseconds(explanation.latency);
  json["nodes_before"] = explanation.before.operator_count();
  json["nodes_after"] = after.operator_count();
  json["weight_bytes"] = explanation.weight_bytes;
  int64_t peak = 0;
  for (const TimedStep& step : explanation.steps) peak = std::max(peak, step.held.total());
  json["peak_bytes"] = peak;
  json["peaks"] = array_of(explanation.peaks, peaks_json);
  json["near_misses"] = array_of(explanation.near_misses, [&](const MissedFusion& miss) {
    Json item;
    item["pass"] = miss.pass;
    item["reason"] = miss.reason;
    item["sources"] = names_of(miss.sources, explanation.before);
    item["nodes"] = names_of(miss.nodes, after);
    return item;
  });
  json["steps"] = array_of(explanation.steps, [&](const TimedStep& step) { return step_json(step, explanation); });
  return json;
}

Json node_json(const GraphView::Node& node) {
  const auto operand_json = [](const GraphView::Operand& operand) {
    return Json::array({operand.name, operand.type, operand.from});
  };
  Json json;
  json["kind"] = kKindNames[static_cast<size_t>(node.kind)];
  json["name"] = node.name;
  json["op"] = node.op;
  json["scope"] = node.scope;
  json["attributes"] = node.attributes;
  json["inputs"] = array_of(node.inputs, operand_json);
  json["outputs"] = array_of(node.outputs, operand_json);
  json["provider"] = node.provider;
  json["kernel"] = node.kernel;
  json["refusals"] = array_of(node.refusals, [](const Report::Refusal& refusal) {
    return Json::array({refusal.provider, refusal.reason});
  });
  json["sources"] = node.sources;
  return json;
}

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::string to_json(const Explanation& explanation, std::string_view page) {
  Json json = summary_json(explanation);
  json["page"] = page.empty() ? Json() : Json(page);
  return text_of(json);
}

std::string to_json_with_graphs(const Explanation& explanation) {
  Json json = summary_json(explanation);
  json["before"] = array_of(explanation.before.nodes, node_json);
  json["after"] = array_of(explanation.after.nodes, node_json);
  return text_of(json);
}

}  // namespace tenspeed::diagnose
