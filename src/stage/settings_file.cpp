#include "stage/settings_file.h"

#define TOML_MAX_NESTED_VALUES 32
// toml++ 3.3 asserts on some malformed keys before it reports them.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "core/check.h"
#include "core/mapped_file.h"
#include "core/nearest_word.h"
#include "runtime/gpu_library.h"
#include "session/config.h"

namespace tenspeed::stage {
namespace {

using Entries = std::map<std::string, std::string>;
template <class T>
using Spelling = std::pair<std::string_view, T>;

// The first spelling of a value is the one that is written.
constexpr Spelling<Backend> kBackends[] = {
    {"auto", Backend::Auto},
    {"trt", Backend::Engine},
    {"cuda", Backend::Cuda},
    {"cpu", Backend::Cpu},
    {"onnxruntime_trt", Backend::Engine},
    {"onnxruntime_cuda", Backend::Cuda},
    {"onnxruntime_cpu", Backend::Cpu},
};
constexpr Spelling<OptimizationLevel> kLevels[] = {
    {"none", OptimizationLevel::DisableAll},   {"basic", OptimizationLevel::Basic},
    {"extended", OptimizationLevel::Extended}, {"layout", OptimizationLevel::Layout},
    {"all", OptimizationLevel::All},
};

constexpr int64_t kMostCount = 1 << 16;
constexpr int64_t kMostSize = int64_t{1} << 31;

template <class T>
std::string_view spell(std::span<const Spelling<T>> spellings, T value) {
  const auto found = std::ranges::find(spellings, value, &Spelling<T>::second);
  require(found != spellings.end(), "the settings hold the number {}, which has no meaning", static_cast<int>(value));
  return found->first;
}

std::string shortened(std::string text) {
  constexpr size_t kMostShown = 60;
  return text.size() <= kMostShown ? std::move(text) : text.substr(0, kMostShown) + "...";
}

std::string describe(const toml::node& node) {
  if (node.is_table()) return "a table";
  std::ostringstream text;
  text << toml::toml_formatter(node, toml::format_flags::allow_unicode_strings);
  std::string line = text.str();
  std::ranges::replace(line, '\n', ' ');
  return shortened(std::move(line));
}

/// One table of the file. It knows a key from being asked for it.
class TableReader {
 public:
  TableReader(const toml::node& node, std::string name) : table_(node.as_table()), name_(std::move(name)) {
    require(table_ != nullptr, "line {}: '{}' must be one table, as in [{}], got {}", node.source().begin.line, name_,
            name_, describe(node));
  }

  void read(std::string_view key, bool& value) {
    if (const toml::node* node = find(key, "true or false", toml::node_type::boolean)) value = **node->as_boolean();
  }

  void read(std::string_view key, std::string& value) {
    const toml::node* node = find(key, "a string in quotes", toml::node_type::string);
    if (node == nullptr) return;
    value = **node->as_string();
    expect(value.find('\0') == std::string::npos, key, "a string without a null character");
  }

  void read_path(std::string_view key, std::string& path) {
    read(key, path);
    if (!path.empty()) path = full_path(path);
  }

  template <class Integer>
  void read(std::string_view key, Integer& value, int64_t least, int64_t most) {
    const std::string wanted = format("a whole number from {} to {}", least, most);
    const toml::node* node = find(key, wanted, toml::node_type::integer);
    if (node == nullptr) return;
    const int64_t number = **node->as_integer();
    expect(number >= least && number <= most, key, wanted);
    value = Integer(number);
  }

  template <class T, size_t N>
  void read(std::string_view key, T& value, const Spelling<T> (&spellings)[N]) {
    std::vector<std::string_view> words;
    for (const auto& [word, meaning] : spellings) words.push_back(word);
    const std::string wanted = format("one of \"{}\"", join(words, "\", \""));
    const toml::node* node = find(key, wanted, toml::node_type::string);
    if (node == nullptr) return;
    const auto found = std::ranges::find(words, **node->as_string());
    expect(found != words.end(), key, wanted);
    value = spellings[found - words.begin()].second;
  }

  void read(std::string_view key, Shape& shape) {
    constexpr std::string_view kWanted = "a list of sizes from 1 up, such as [1, 3, 640, 640]";
    const toml::node* node = find(key, kWanted, toml::node_type::array);
    if (node == nullptr) return;
    for (const toml::node& item : *node->as_array()) {
      shape.push_back(item.value_exact<int64_t>().value_or(0));
      expect(shape.back() >= 1 && shape.back() <= kMostSize, key, kWanted);
    }
    expect(!shape.empty(), key, kWanted);
  }

  std::optional<TableReader> table(std::string_view key) {
    known_.push_back(key);
    const toml::node* node = table_->get(key);
    return node == nullptr ? std::nullopt : std::optional(TableReader(*node, format("{}.{}", name_, key)));
  }

  /// For a table with any keys. One with dots in it may be written without quotes, which TOML reads as a subtable.
  void read_entries(Entries& entries, const std::string& prefix = "") const {
    constexpr size_t kLongestKey = 256;
    for (const auto& [key, node] : *table_) {
      const std::string name = prefix + std::string(key.str());
      if (node.is_table() && name.size() < kLongestKey) {
        TableReader(node, name_).read_entries(entries, name + ".");
        continue;
      }
      expect(node.is_string() || node.is_integer() || node.is_boolean(), key,
             "a string, a whole number, true or false");
      const std::string text = node.is_string() ? **node.as_string() : std::to_string(*node.value<int64_t>());
      require(entries.emplace(name, text).second, "line {}: '{}' is given twice", node.source().begin.line, name);
    }
  }

  void refuse_other_keys() const {
    for (const auto& [key, node] : *table_) {
      if (std::ranges::find(known_, key.str()) != known_.end()) continue;
      fail(ErrorCode::InvalidArgument, "line {}: [{}] has no key '{}'; the nearest is '{}', and the keys are {}",
           key.source().begin.line, name_, shortened(std::string(key.str())), nearest_word(key, known_),
           join(known_, ", "));
    }
  }

  void require_key(std::string_view key) const {
    require(table_->contains(key), "line {}: [{}] needs the key '{}'", line(), name_, key);
  }

  /// For a key that is there.
  void expect(bool is_met, std::string_view key, std::string_view wanted) const {
    if (is_met) return;
    const toml::node& node = *table_->get(key);
    fail(ErrorCode::InvalidArgument, "line {}: '{}' in [{}] must be {}, got {}", node.source().begin.line, key, name_,
         wanted, describe(node));
  }

  uint32_t line() const { return table_->source().begin.line; }

 private:
  const toml::node* find(std::string_view key, std::string_view wanted, toml::node_type type) {
    known_.push_back(key);
    const toml::node* node = table_->get(key);
    expect(node == nullptr || node->type() == type, key, wanted);
    return node;
  }

  const toml::table* table_;
  std::string name_;
  std::vector<std::string_view> known_;
};

void read_inference(TableReader table, bool needs_model, Settings& settings) {
  table.read("backend", settings.backend, kBackends);
  table.read_path("model", settings.model);
  table.read("device", settings.device, 0, kMostCount);
  table.read("fp16", settings.fp16);
  table.read_path("engine_cache", settings.engine_cache);
  table.read_path("timing_cache", settings.timing_cache);
  table.read("max_workspace_mb", settings.max_workspace_mb, 0, kMostSize);
  table.read("enable_fallback_cuda", settings.enable_fallback_cuda);
  table.read("warmup_runs", settings.warmup_runs, 0, kMostCount);
  table.refuse_other_keys();
  if (!needs_model) return;
  table.require_key("model");
  table.expect(!settings.model.empty(), "model", "the path of a model");
}

InputProfile read_profile(TableReader table, bool needs_name) {
  InputProfile profile;
  table.read("name", profile.name);
  table.read("min", profile.min);
  table.read("opt", profile.opt);
  table.read("max", profile.max);
  table.refuse_other_keys();
  for (const char* key : {"min", "opt", "max"}) table.require_key(key);
  if (needs_name) table.require_key("name");
  const auto expect_from = [&](std::string_view key, const Shape& shape, std::string_view other, const Shape& least) {
    table.expect(std::ranges::equal(least, shape, std::less_equal()), key,
                 format("of the rank of '{}', {}, and no smaller on any axis", other, least));
  };
  expect_from("opt", profile.opt, "min", profile.min);
  expect_from("max", profile.max, "opt", profile.opt);
  return profile;
}

void read_session(TableReader table, Settings& settings) {
  table.read("level", settings.level, kLevels);
  table.read("threads", settings.threads, 0, kMostCount);
  table.read("log_severity", settings.log_severity, 0, 4);
  table.read("callers", settings.callers, 1, kMostCount);
  table.read("batch", settings.batch, 0, kMostSize);
  if (const std::optional<TableReader> config = table.table("config")) {
    config->read_entries(settings.config);
    try {
      parse_config(settings.config);
    } catch (...) {
      rethrow_at(format("line {}", config->line()));
    }
  }
  if (std::optional<TableReader> providers = table.table("provider_options")) {
    for (const std::string_view name : {kEngineProviderName, kCudaProviderName}) {
      const std::optional<TableReader> options = providers->table(name);
      if (!options) continue;
      Entries& entries = settings.provider_options[std::string(name)];
      options->read_entries(entries);
      options->expect(!entries.contains("device_id"), "device_id", "given as 'device' in [inference]");
    }
    providers->refuse_other_keys();
  }
  table.refuse_other_keys();
}

/// Each dot of a key nests a table, and toml++ recurses over those without a limit.
void check_limits(std::string_view text) {
  constexpr size_t kMostBytes = 1 << 20;
  constexpr int kMostDots = 1000;
  require(text.size() <= kMostBytes, "expected a TOML file of at most 1 MiB, got {} bytes", text.size());
  int line = 1;
  int dots = 0;
  for (const char letter : text) {
    line += letter == '\n' ? 1 : 0;
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    require(dots <= kMostDots, "line {}: expected at most {} dots in a line, got more", line, kMostDots);
  }
}

toml::table parse(std::string_view text) try {
  check_limits(text);
  return toml::parse(text);
} catch (const toml::parse_error& error) {
  fail(ErrorCode::InvalidArgument, "line {}: expected TOML in UTF-8: {}", error.source().begin.line,
       error.description());
}

Settings read_tables(const toml::table& file, bool needs_model) {
  if (!file.contains("inference") && (needs_model || !file.contains("tenspeed"))) {
    std::vector<std::string> names;
    for (const auto& [key, node] : file) names.push_back(format(node.is_table() ? "[{}]" : "'{}'", key.str()));
    fail(ErrorCode::InvalidArgument, "expected the table [inference] {}, got {}",
         needs_model ? "with the key 'model'" : "or [tenspeed]",
         file.empty() ? "nothing" : shortened(join(names, ", ")));
  }
  Settings settings;
  if (const toml::node* node = file.get("inference")) read_inference({*node, "inference"}, needs_model, settings);
  if (const toml::node* node = file.get("input_profile"))
    settings.input_profile = read_profile({*node, "input_profile"}, !needs_model);
  if (const toml::node* node = file.get("tenspeed")) read_session({*node, "tenspeed"}, settings);
  return settings;
}

Settings read_file(const std::string& path, bool needs_model) {
  require(!path.empty(), "expected the path of a TOML file, got an empty one");
  const MappedFile file(full_path(path));
  try {
    return read_tables(parse(file.bytes()), needs_model);
  } catch (...) {
    rethrow_at(file.path());
  }
}

toml::table to_table(const Entries& entries) {
  toml::table table;
  for (const auto& [key, value] : entries) table.insert(key, value);
  return table;
}

toml::array to_array(const Shape& shape) {
  toml::array sizes;
  for (const int64_t size : shape) sizes.push_back(size);
  return sizes;
}

}  // namespace

Settings read_stage_settings(const std::string& path) { return read_file(path, true); }

std::string to_toml(const Settings& settings) {
  const Settings usual;
  toml::table inference;
  toml::table session;
  const auto add_if_set = [&](toml::table& table, std::string_view key, auto field) {
    if (settings.*field != usual.*field) table.insert(key, settings.*field);
  };
  inference.insert("backend", name_of(settings.backend));
  add_if_set(inference, "model", &Settings::model);
  add_if_set(inference, "device", &Settings::device);
  add_if_set(inference, "fp16", &Settings::fp16);
  add_if_set(inference, "engine_cache", &Settings::engine_cache);
  add_if_set(inference, "timing_cache", &Settings::timing_cache);
  if (settings.max_workspace_mb) inference.insert("max_workspace_mb", *settings.max_workspace_mb);
  add_if_set(inference, "enable_fallback_cuda", &Settings::enable_fallback_cuda);
  add_if_set(inference, "warmup_runs", &Settings::warmup_runs);

  session.insert("level", name_of(settings.level));
  session.insert("threads", settings.threads);
  add_if_set(session, "log_severity", &Settings::log_severity);
  add_if_set(session, "callers", &Settings::callers);
  add_if_set(session, "batch", &Settings::batch);
  if (!settings.config.empty()) session.insert("config", to_table(settings.config));
  toml::table providers;
  for (const auto& [name, options] : settings.provider_options) providers.insert(name, to_table(options));
  if (!providers.empty()) session.insert("provider_options", std::move(providers));

  toml::table file{{"inference", std::move(inference)}, {"tenspeed", std::move(session)}};
  if (const std::optional<InputProfile>& profile = settings.input_profile) {
    file.insert("input_profile", toml::table{{"name", profile->name},
                                             {"min", to_array(profile->min)},
                                             {"opt", to_array(profile->opt)},
                                             {"max", to_array(profile->max)}});
  }
  std::ostringstream text;
  text << toml::toml_formatter(file, toml::format_flags::allow_unicode_strings) << '\n';
  const toml::table read_back = parse(text.str());
  require(read_back == file, "TOML holds only UTF-8, which the path '{}' or an option is not", settings.model);
  return text.str();
}

std::string_view name_of(Backend backend) { return spell<Backend>(kBackends, backend); }
std::string_view name_of(OptimizationLevel level) { return spell<OptimizationLevel>(kLevels, level); }

std::string full_path(const std::string& path) {
  const char* home = std::getenv("HOME");
  const std::string expanded = path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
  // Dropping ".." as well would be wrong after a link.
  std::filesystem::path full;
  for (const std::filesystem::path& part : std::filesystem::absolute(expanded)) {
    if (part != ".") full /= part;
  }
  return full;
}

}  // namespace tenspeed::stage

tenspeed::Settings tenspeed::Settings::from_path(const std::string& path) { return stage::read_file(path, false); }
