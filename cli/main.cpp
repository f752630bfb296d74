#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "commands.h"
#include "core/format.h"
#include "json_output.h"
#include "progress.h"
#include "table.h"
#include "tenspeed/session.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

// A string for each line keeps the JSON readable in a pager.
Answer help(std::string_view text) {
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    lines.push_back(json_string(line));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  return {format("{{\"help\": [\n{}\n]}}", join(lines, ",\n")), std::string(text)};
}

Answer answer(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::Version:
      return {json_object({{"version", json_string(version())}}), format("tenspeed {}\n", version())};
    case Command::Info:
      return info(arguments);
    case Command::Run:
      return run(arguments);
    case Command::Optimize:
      return optimize(arguments);
    case Command::Convert:
      return convert(arguments);
    case Command::Quantize:
      return quantize_model(arguments);
    case Command::Bench:
      return bench(arguments);
    case Command::ListCache:
      return list_cache(arguments);
    case Command::ClearCache:
      return clear_cache(arguments);
    case Command::Tool:
      return arguments.tool->run(arguments);
    case Command::Help:
      break;
  }
  return help(arguments.help);
}

Answer answer_with_progress(Arguments arguments) {
  ProgressDisplay display(arguments.session.log_severity);
  arguments.session.on_progress = [&](int64_t done, int64_t total) {
    display.show("Building the engine", done, total);
  };
  return answer(arguments);
}

bool wants_text(const Arguments& arguments) {
  return arguments.format == "text" || (arguments.format != "json" && isatty(STDOUT_FILENO) != 0);
}

bool is_silent(const Arguments& arguments) { return arguments.session.log_severity == 4; }

bool print(std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
}

void log_error(const Arguments& arguments, std::string_view message) {
  if (!is_silent(arguments)) std::fprintf(stderr, "tenspeed: %s\n", without_controls(message).c_str());
}

int report_error(const Arguments& arguments, std::string_view message, int status) {
  log_error(arguments, message);
  if (!wants_text(arguments) || is_silent(arguments)) print(json_object({{"error", json_string(message)}}) + "\n");
  return status;
}

int execute(int count, const char* const* words) {
  Arguments arguments;
  try {
    parse_arguments(count, words, arguments);
    const Answer result = answer_with_progress(arguments);
    if (wants_text(arguments) && !result.text.empty() ? print(result.text) : print(result.json) && print("\n"))
      return result.status;
    log_error(arguments, "cannot write to stdout");
    return kFailure;
  } catch (const UsageError& error) {
    return report_error(arguments, error.what(), kBadUsage);
  } catch (const std::bad_alloc&) {
    return report_error(arguments, "out of memory", kFailure);
  } catch (const std::exception& error) {
    return report_error(arguments, error.what(), kFailure);
  }
}

}  // namespace
}  // namespace tenspeed::cli

int main(int argc, char** argv) {
  // A file that outgrows `ulimit -f` is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  return tenspeed::cli::execute(argc, argv);
}
