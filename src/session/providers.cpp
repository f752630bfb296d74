#include "session/providers.h"

#include <algorithm>

#include "core/check.h"
#include "core/process.h"
#include "session/gpu_library.h"
#include "tenspeed/gpu.h"
#include "tenspeed/session.h"

namespace tenspeed {
namespace {

using Factories = std::map<std::string, ProviderFactory>;

/// Replaced as a whole, so that the lock is held only to copy a pointer.
constinit std::shared_ptr<const Factories> registry;

std::shared_ptr<const Factories> registered() {
  const auto lock = lock_briefly(&registry);
  return registry ? registry : std::make_shared<const Factories>();
}

std::unique_ptr<Provider> create(const ProviderChoice& choice, const SessionOptions& options,
                                 const std::string& engine_failure) {
  if (choice.name == kEngineProviderName && !engine_failure.empty()) {
    fail(ErrorCode::EPFail, "the engine could not be built: {}", engine_failure);
  }
  if (choice.name == kCudaProviderName || choice.name == kEngineProviderName) {
    return gpu_library().create_provider(choice, options);
  }
  const std::shared_ptr<const Factories> factories = registered();
  if (!factories->contains(choice.name)) {
    fail(ErrorCode::EPFail, "there is no such provider; the available ones are {}", join(available_providers(), ", "));
  }
  return factories->at(choice.name)(choice.options);
}

}  // namespace

void register_provider(const std::string& name, ProviderFactory factory) {
  const auto lock = lock_briefly(&registry);
  Factories factories = registry ? *registry : Factories();
  factories[name] = std::move(factory);
  registry = std::make_shared<const Factories>(std::move(factories));
}

std::vector<std::string> available_providers() {
  std::vector<std::string> names;
  if (gpu::device_count() > 0) names = {std::string(kEngineProviderName), std::string(kCudaProviderName)};
  const std::shared_ptr<const Factories> factories = registered();
  for (const auto& [name, factory] : *factories) names.push_back(name);
  names.emplace_back(cpu::kProviderName);
  return names;
}

std::vector<std::unique_ptr<Provider>> create_providers(const SessionOptions& options,
                                                        const std::string& engine_failure,
                                                        const cpu::ProviderOptions& cpu_options, bool strict,
                                                        Report& report) {
  const auto is_listed = [&](std::string_view name) {
    return std::ranges::any_of(report.providers, [&](const Report::Provider& listed) { return listed.name == name; });
  };
  std::vector<std::unique_ptr<Provider>> providers;
  for (const ProviderChoice& choice : options.providers) {
    if (is_listed(choice.name)) continue;
    const bool is_behind_cpu = is_listed(cpu::kProviderName);
    Report::Provider& entry = report.providers.emplace_back(Report::Provider{choice.name});
    if (choice.name == cpu::kProviderName) continue;
    try {
      std::unique_ptr<Provider> provider = create(choice, options, engine_failure);
      if (!is_behind_cpu) providers.push_back(std::move(provider));
      if (is_behind_cpu) entry.reason = "it comes after the CPU, which takes every node";
    } catch (const Error& error) {
      if (error.code() == ErrorCode::InvalidArgument) rethrow_at(choice.name);
      if (strict) fail(ErrorCode::EPFail, "{} is missing, which strict mode forbids: {}", choice.name, error.what());
      entry = {choice.name, false, error.what()};
    }
  }
  if (!is_listed(cpu::kProviderName)) report.providers.push_back({std::string(cpu::kProviderName)});
  std::unique_ptr<cpu::CpuProvider> last = cpu::make_provider(cpu_options);
  report.instruction_set = last->instruction_set();
  const cpu::PrecisionInUse in_use = last->precision();
  report.precision = cpu::name_of(in_use.precision);
  report.precision_reason = in_use.reason;
  providers.push_back(std::move(last));
  return providers;
}

}  // namespace tenspeed
