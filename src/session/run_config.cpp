#include "session/run_config.h"

#include <charconv>

#include "core/check.h"

namespace tenspeed {
namespace {

void* parse_handle(std::string_view key, std::string_view text) {
  uintptr_t address = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), address);
  require(error == std::errc() && end == text.data() + text.size(),
          "run config entry '{}' must be an event's address as a decimal number, got '{}'", key, text);
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void apply_run_entry(RunOptions& options, std::string_view key, std::string_view value) {
  if (key == "disable_synchronize_execution_providers") {
    require(value == "0" || value == "1", "run config entry '{}' must be 0 or 1, got '{}'", key, value);
    options.asynchronous = value == "1";
  } else if (key == "tenspeed.wait_event") {
    options.wait_event = parse_handle(key, value);
  } else if (key == "tenspeed.done_event") {
    options.done_event = parse_handle(key, value);
  } else {
    require(!key.starts_with("tenspeed."),
            "run config entry '{}' is unknown; the known ones are tenspeed.wait_event and tenspeed.done_event", key);
  }
}

}  // namespace tenspeed
