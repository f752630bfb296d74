#include "cuda/engine/caches.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "cache/archive.h"
#include "cache/digest.h"
#include "core/output_file.h"

namespace tenspeed::cuda {

static void transfer(cache::Archive& archive, Choice& choice) { archive(choice.family, choice.index, choice.seconds); }

namespace {

constexpr std::string_view kMagic = "tenspeed GPU cache\n";

/// The weights' values are left out: no choice and no kernel depends on them.
void describe_model(const Graph& graph, std::string& text) {
  for (const Node* node : graph.nodes()) {
    text += format("\n{} {}", node->name, node->operation);
    for (const Edge* input : node->inputs()) {
      if (input == nullptr) continue;
      text += format(" {}:{}", input->name, input->type.dtype);
      for (const Dim& dim : input->type.dims.value_or(Dims()))
        text += format(",{}", dim.is_constant() ? dim.value() : -1);
    }
    for (const Subgraph& subgraph : node->subgraphs) describe_model(*subgraph.graph, text);
  }
}

std::string engine_key(const Graph& graph, const Options& options) {
  std::string text =
      format("{} {} {} {}", options.uses_fp16, options.uses_tf32, options.effort, options.workspace_limit);
  for (const ShapeRange& range : options.profile)
    text += format(" {}{}{}{}", range.input, range.least, range.usual, range.most);
  describe_model(graph, text);
  return text;
}

std::string versions() {
  std::string kernels;
  for (const KernelFile& file : kernel_files()) kernels += file.text;
  return format("Tenspeed {} ({}), {}", TENSPEED_VERSION, to_string(cache::digest_of(kernels)).substr(0, 8),
                library_versions());
}

bool has_all(const Choices& stored, const Choices& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& entry) {
    const auto found = stored.find(entry.first);
    return found != stored.end() && found->second.family == entry.second.family &&
           found->second.index == entry.second.index;
  });
}

}  // namespace

Caches::Caches(CudaDevice& device, Tuner& tuner, const Graph& graph, Logger logger)
    : device_(device), tuner_(tuner), logger_(std::move(logger)), versions_(versions()) {
  const Options& options = device.options();
  const std::string gpu = format("{} {} {}", device.gpu().name, device.gpu().architecture, device.gpu().processors);
  // Saving may come after the working directory has changed.
  const auto path = [](const std::string& folder, const std::string& name) {
    return (std::filesystem::absolute(folder) / name).lexically_normal().string();
  };
  if (options.timing_folder) {
    timing_.path = path(*options.timing_folder, format("tenspeed_{}.timing", cache::digest_of(gpu)));
    tuner.learn(in_timing_ = read(timing_).choices);
  }
  if (!options.engine_folder) return;
  engine_.path = path(*options.engine_folder, format("{}_{}.engine", options.engine_prefix,
                                                     cache::digest_of(gpu + engine_key(graph, options))));
  in_engine_ = read(engine_);
  tuner.learn(in_engine_.choices);
  for (auto& [source, code] : in_engine_.kernels) Function::of(device.gpu(), source, std::exchange(code, {}));
}

Caches::Contents Caches::read(Report::Cache& file) const try {
  file.status = "miss";
  file.reason = "there was no entry";
  if (!status_of(file.path)) return {};
  const MappedFile mapped(file.path);
  require(mapped.bytes().starts_with(kMagic), "it is not a cache of Tenspeed's");
  cache::Archive outer(mapped.bytes().substr(kMagic.size()));
  const auto digest = outer.read<cache::Digest>();
  const auto payload = outer.read<std::string>();
  require(digest == cache::digest_of(payload), "it is damaged");
  cache::Archive inner(payload);
  const auto written_with = inner.read<std::string>();
  require(written_with == versions_, "it is stale: expected {}, got {}", versions_, written_with);
  Contents contents;
  inner(contents.choices, contents.kernels);
  file = {"hit", "", file.path};
  return contents;
} catch (const Error& error) {
  file.reason = format("the entry could not be used: {}", error.what());
  return {};
}

void Caches::write(Report::Cache& file, const Contents& contents) const try {
  const std::filesystem::path path(file.path);
  const std::string folder = path.parent_path().string() + "/";
  make_folder(folder);
  for (const std::string& name : files_in(folder)) OutputFile::remove_if_abandoned(folder, name);
  const std::string payload = cache::encode(versions_, contents.choices, contents.kernels);
  OutputFile output(file.path);
  output.write(kMagic);
  output.write(cache::encode(cache::digest_of(payload), payload));
  output.commit();
  if (file.status == "hit") file = {"miss", "the entry lacked some steps", file.path};
} catch (const Error& error) {
  file = {"failed", error.what(), file.path};
  logger_.log(Severity::Info, "{} cannot be written: {}", file.path, error.what());
}

void Caches::save() {
  const std::lock_guard lock(mutex_);
  const auto is_open = [](const Report::Cache& file) { return file.status == "hit" || file.status == "miss"; };
  const Choices choices = tuner_.choices();
  if (is_open(timing_) && !has_all(in_timing_, choices)) {
    // Another process may have added its own meanwhile.
    Report::Cache current = timing_;
    in_timing_ = read(current).choices;
    for (const auto& [key, choice] : choices) in_timing_[key] = choice;
    write(timing_, {in_timing_});
  }
  const std::map<std::string, const Function*> functions = device_.functions();
  const auto is_stored = [&](const auto& entry) { return in_engine_.kernels.contains(entry.first); };
  if (!is_open(engine_) || (has_all(in_engine_.choices, choices) && std::ranges::all_of(functions, is_stored))) return;
  Report::Cache current = engine_;
  Contents contents = read(current);
  for (const auto& [key, choice] : choices) contents.choices[key] = choice;
  for (const auto& [source, function] : functions) {
    if (const std::string* code = function->code_if_any()) contents.kernels[source] = *code;
    in_engine_.kernels[source];
  }
  write(engine_, contents);
  in_engine_.choices = std::move(contents.choices);
}

void Caches::describe(Report::Gpu& report) const {
  const std::lock_guard lock(mutex_);
  report.engine_cache = engine_;
  report.timing_cache = timing_;
}

}  // namespace tenspeed::cuda
