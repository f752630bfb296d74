#include <gtest/gtest.h>

#include "formats/scratch_folder.h"
#include "stage/settings_file.h"

namespace tenspeed {
namespace {

using SettingsFile = ScratchFolder;

TEST_F(SettingsFile, WhatIsWrittenReadsBack) {
  const Settings written{.model = "/a \"b\"\\\n\xc3\xa9.onnx",
                         .backend = Backend::Engine,
                         .device = 2,
                         .fp16 = true,
                         .engine_cache = "/engines",
                         .timing_cache = "/timing",
                         .max_workspace_mb = 0,
                         .enable_fallback_cuda = false,
                         .warmup_runs = 0,
                         .input_profile = InputProfile{"in:0", {1, 2}, {3, 4}, {5, 6}},
                         .level = OptimizationLevel::Basic,
                         .threads = 3,
                         .log_severity = 4,
                         .callers = 5,
                         .batch = 6,
                         .config = {{"tenspeed.precision", "bf16"}},
                         .provider_options = {{"CUDAExecutionProvider", {{"use_tf32", "0"}}}}};
  write("settings.toml", stage::to_toml(written));
  const Settings read = Settings::from_path(path("settings.toml"));
  const auto fields = [](const Settings& settings) {
    const auto& [name, min, opt, max] = settings.input_profile.value();
    return std::tie(settings.model, settings.backend, settings.device, settings.fp16, settings.engine_cache,
                    settings.timing_cache, settings.max_workspace_mb, settings.enable_fallback_cuda,
                    settings.warmup_runs, name, min, opt, max, settings.level, settings.threads, settings.log_severity,
                    settings.callers, settings.batch, settings.config, settings.provider_options);
  };
  EXPECT_TRUE(fields(read) == fields(written));
  expect_error("UTF-8", [] { stage::to_toml({.model = "/\xff.onnx"}); });
}

}  // namespace
}  // namespace tenspeed
