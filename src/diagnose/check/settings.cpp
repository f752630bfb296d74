#include "diagnose/check/settings.h"

#include <algorithm>

#include "cache/settings.h"
#include "cpu/cpu_provider.h"
#include "diagnose/check/rounding.h"
#include "runtime/gpu_library.h"

namespace tenspeed::diagnose {
namespace {

using enum OptimizationLevel;
using Providers = std::vector<ProviderChoice>;

constexpr const char* kPrecisionEntry = "tenspeed.precision";

/// Each provider besides the CPU, at each of its precisions.
std::vector<Providers> other_providers() {
  std::vector<Providers> lists;
  for (const std::string& name : available_providers()) {
    if (name == cpu::kProviderName) continue;
    if (name == kCudaProviderName) lists.push_back({{name, {{"use_tf32", "0"}}}});
    lists.push_back({{name}});
    if (name == kEngineProviderName) lists.push_back({{name, {{"trt_fp16_enable", "1"}}}});
  }
  // The engine builder builds on the other GPU provider, so it is checked after it.
  std::stable_partition(lists.begin(), lists.end(),
                        [](const Providers& list) { return list[0].name != kEngineProviderName; });
  return lists;
}

Setting describe(SessionOptions options) {
  const Report report = probe(options);
  const auto in_use = std::ranges::find(report.providers, true, &Report::Provider::available);
  CheckResult::Run run{std::string(level_name(options.level)), precision_of(report), in_use->name};
  if (in_use != report.providers.begin() && in_use->name == cpu::kProviderName) {
    run = {run.level, "", report.providers[0].name, "skipped", 0, 0, report.providers[0].reason};
  } else if (!report.precision_reason.empty()) {
    run = {run.level, "bf16", run.provider, "skipped", 0, 0, report.precision_reason};
  }
  return {std::move(options), std::move(run)};
}

}  // namespace

std::string_view level_name(OptimizationLevel level) {
  constexpr std::string_view kNames[] = {"none", "basic", "extended", "layout"};
  return level == All ? "all" : kNames[static_cast<size_t>(level)];
}

std::vector<Setting> settings_for(const SessionOptions& user) {
  SessionOptions base = user;
  base.optimized_model_path.clear();
  base.enable_profiling = false;
  probe(base);
  const auto asked = user.config.find(kPrecisionEntry);
  const std::string precision = asked != user.config.end() ? asked->second : "fp32";
  const bool names_other = !user.providers.empty() && user.providers[0].name != cpu::kProviderName;

  std::vector<Setting> settings;
  const auto add = [&](OptimizationLevel level, const std::string& products, const Providers& providers) {
    SessionOptions options = base;
    options.level = level;
    options.config[kPrecisionEntry] = products;
    options.providers = providers;
    // Only the session that the user would get may come from the cache, or go into it.
    const bool is_users = level == user.level && products == precision && providers.empty() != names_other;
    if (!is_users) options.config[cache::kFolderEntry] = "";
    settings.push_back(describe(std::move(options)));
  };
  for (const OptimizationLevel level : {DisableAll, Basic, Extended, Layout, All}) {
    if (level <= user.level) add(level, "fp32", {});
  }
  if (asked == user.config.end() || precision == "bf16") add(user.level, "bf16", {});
  for (const Providers& providers : names_other              ? std::vector<Providers>(1, user.providers)
                                    : user.providers.empty() ? other_providers()
                                                             : std::vector<Providers>()) {
    if (user.level != DisableAll) add(DisableAll, "fp32", providers);
    if (settings.back().run.verdict == "skipped" && !settings.back().options.providers.empty()) settings.pop_back();
    add(user.level, names_other ? precision : "fp32", providers);
  }
  return settings;
}

}  // namespace tenspeed::diagnose
