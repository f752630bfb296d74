#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/cpu_provider.h"
#include "tenspeed/options.h"
#include "tenspeed/report.h"

namespace tenspeed {

/// Makes a provider from the user's options for it. It throws InvalidArgument on a bad option, and another Error, with
/// the reason, if the provider cannot work here.
using ProviderFactory = std::function<std::unique_ptr<Provider>(const std::map<std::string, std::string>& options)>;

/// Makes a provider available to sessions under that name, in place of any earlier one.
void register_provider(const std::string& name, ProviderFactory factory);

/// The providers that were asked for and work, in order, up to the CPU's, which is always last. The report gets all.
/// With `strict`, one that is missing is an error. With `engine_failure`, the engine builder is passed over for that.
std::vector<std::unique_ptr<Provider>> create_providers(const SessionOptions& options,
                                                        const std::string& engine_failure,
                                                        const cpu::ProviderOptions& cpu_options, bool strict,
                                                        Report& report);

}  // namespace tenspeed
