#include <ctime>

#include "cache/entry_file.h"
#include "cache/settings.h"
#include "commands.h"
#include "core/format.h"
#include "json_output.h"
#include "table.h"

namespace tenspeed::cli {
namespace {

using cache::Folder;

Folder chosen_folder(const Arguments& arguments) {
  const std::optional<Folder> folder = cache::configured_folder(arguments.session.config);
  if (!folder) throw UsageError("there is no cache: set TENSPEED_CACHE_DIR, or give --cache-dir");
  return *folder;
}

std::string utc_time(int64_t nanoseconds) {
  const std::time_t seconds = nanoseconds / 1'000'000'000;
  std::tm time{};
  char text[32] = {};
  std::strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &time));
  return text;
}

std::string mebibytes(uint64_t bytes) { return format("{:.1f}", static_cast<double>(bytes) / (1 << 20)); }

}  // namespace

Answer list_cache(const Arguments& arguments) {
  const Folder folder = chosen_folder(arguments);
  uint64_t bytes = 0;
  std::vector<std::string> entries;
  Table table("rlllll", {"MiB", "Last used", "Version", "Instruction set", "Precision", "Model"});
  for (const Folder::File& file : folder.files()) {
    bytes += file.bytes;
    if (!file.is_entry) continue;
    const cache::Label label = cache::label_of(file.path);
    entries.push_back(json_object({{"path", json_string(file.path)},
                                   {"bytes", std::to_string(file.bytes)},
                                   {"last_used", json_string(utc_time(file.last_used))},
                                   {"model", json_string(label.model)},
                                   {"version", json_string(label.version)},
                                   {"instruction_set", json_string(label.instruction_set)},
                                   {"precision", json_string(label.precision)}}));
    table.add({mebibytes(file.bytes), utc_time(file.last_used), label.version, label.instruction_set, label.precision,
               label.model.empty() ? "(damaged)" : label.model});
  }
  return {json_object({{"cache_dir", json_string(folder.path())},
                       {"bytes", std::to_string(bytes)},
                       {"max_bytes", std::to_string(folder.most_bytes())},
                       {"entries", json_array(entries)}}),
          format("{}Entries in {}: {}; {} of {} MiB\n", table.text(), without_controls(folder.path()), entries.size(),
                 mebibytes(bytes), mebibytes(folder.most_bytes()))};
}

Answer clear_cache(const Arguments& arguments) {
  const Folder folder = chosen_folder(arguments);
  uint64_t bytes = 0;
  size_t entries = 0;
  for (const Folder::File& file : folder.clear()) {
    bytes += file.bytes;
    entries += file.is_entry ? 1 : 0;
  }
  return {json_object({{"cache_dir", json_string(folder.path())},
                       {"removed_entries", std::to_string(entries)},
                       {"removed_bytes", std::to_string(bytes)}}),
          format("Entries removed from {}: {}; {} MiB\n", without_controls(folder.path()), entries, mebibytes(bytes))};
}

}  // namespace tenspeed::cli
