#include "arguments.h"

#include <CLI/CLI.hpp>

#include "core/format.h"
#include "tenspeed/settings.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

const std::map<std::string, OptimizationLevel>& levels() {
  static const std::map<std::string, OptimizationLevel> kLevels = {
      {"none", OptimizationLevel::DisableAll},   {"basic", OptimizationLevel::Basic},
      {"extended", OptimizationLevel::Extended}, {"layout", OptimizationLevel::Layout},
      {"all", OptimizationLevel::All},
  };
  return kLevels;
}

// The session's options as they are typed.
struct SessionWords {
  std::string settings;
  std::string level;
  std::optional<int> threads;
  std::optional<int> log_severity;
  std::string precision;
  std::vector<std::string> cache_folders;
  std::vector<std::string> providers;
  std::vector<std::string> config;
};

void add_entry(std::map<std::string, std::string>& entries, const std::string& entry, std::string_view flag) {
  const size_t equals = entry.find('=');
  if (equals == std::string::npos) throw UsageError(format("{} expects KEY=VALUE, got '{}'", flag, entry));
  entries[entry.substr(0, equals)] = entry.substr(equals + 1);
}

// The flags come on top of it.
void read_settings_file(const SessionWords& words, Arguments& arguments) {
  const Settings settings = Settings::from_path(words.settings);
  const SessionOptions from_file = settings.session_options();
  SessionOptions& options = arguments.session;
  options.level = from_file.level;
  options.threads = from_file.threads;
  options.log_severity = words.log_severity.value_or(from_file.log_severity);
  options.config = from_file.config;
  if (words.providers.empty()) options.providers = from_file.providers;
  if (arguments.model.empty()) arguments.model = settings.model;
}

// A word with '=' is an option of the provider before it, so that values may hold any character.
void read_session_words(const SessionWords& words, SessionOptions& options) {
  if (!words.level.empty()) options.level = levels().at(words.level);
  options.threads = words.threads.value_or(options.threads);
  for (const std::string& entry : words.config) add_entry(options.config, entry, "--config");
  if (!words.precision.empty()) options.config["tenspeed.precision"] = words.precision;
  for (const std::string& folder : words.cache_folders) options.config["tenspeed.cache_dir"] = folder;
  for (const std::string& word : words.providers) {
    if (word.find('=') == std::string::npos) {
      options.providers.push_back({word});
    } else if (options.providers.empty()) {
      throw UsageError(format("--provider expects a provider's name before its option '{}'", word));
    } else {
      add_entry(options.providers.back().options, word, "--provider");
    }
  }
}

// Each use of the flag takes one word, whole: CLI11 would otherwise split "[1,2]" and swallow the model's path.
void add_repeated(CLI::App& app, const std::string& flag, const std::string& type, std::vector<std::string>& words,
                  const std::string& help) {
  const auto keep = [&words](const CLI::results_t& results) {
    words = results;
    return true;
  };
  app.add_option(flag, keep, help)->type_name(type)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, Arguments& arguments,
                      SessionWords& words) {
  CLI::App& command = *app.add_subcommand(name, help);
  // CLI11 reads options in this order and stops at a bad one, so the two that say how to print an error come first.
  const auto set_severity = [&](int severity) { words.log_severity = arguments.session.log_severity = severity; };
  command.add_option_function<int>("--log-severity", set_severity, "0 verbose to 4 silence; 2 by default")
      ->check(CLI::Range(0, 4).description(""));
  command.add_option("--format", arguments.format, "auto is text on a terminal, and JSON elsewhere")
      ->check(CLI::IsMember({"auto", "json", "text"}));
  add_repeated(command, "--cache-dir", "DIR", words.cache_folders, "The cache's folder; TENSPEED_CACHE_DIR by default");
  add_repeated(command, "--config", "KEY=VALUE", words.config, "A session config entry");
  return command;
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help, Arguments& arguments,
                            SessionWords& words) {
  CLI::App& command = add_command(app, name, help, arguments, words);
  command.add_option("model", arguments.model, "The .onnx or .ort file; by default that of --settings")
      ->type_name("FILE");
  command.add_option("--settings", words.settings, "A TOML file, as from tune; other flags override it")
      ->type_name("FILE");
  command.add_option("--level", words.level, "How much to optimise; all by default")
      ->check(CLI::IsMember({"none", "basic", "extended", "layout", "all"}));
  command.add_option("--precision", words.precision, "Of the factors in matrix products; fp32 by default")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  const auto set_threads = [&words](int threads) { words.threads = threads; };
  command.add_option_function<int>("--threads", set_threads, "The most threads to use; 0, the default, for one a core")
      ->check(CLI::Range(0, 1 << 16).description(""));
  add_repeated(command, "--provider", "NAME|KEY=VALUE", words.providers,
               "The next provider by preference, or an option of the last one named");
  return command;
}

void add_input_flags(CLI::App& command, Arguments& arguments) {
  add_repeated(command, "-i,--input", "NAME=VALUE", arguments.inputs, "A .npy file, a JSON file or inline JSON");
  command.add_option("--inputs", arguments.input_object, "A JSON object of inputs by name, in a file or inline")
      ->type_name("JSON");
}

void add_shape_flag(CLI::App& command, Arguments& arguments) {
  add_repeated(command, "--shape", "NAME=1x128", arguments.shapes, "The shape of an input that is made up");
}

void add_bench_flags(CLI::App& bench, Arguments& arguments) {
  constexpr int64_t kMostRuns = 100'000'000;
  add_shape_flag(bench, arguments);
  CLI::Option* runs = bench.add_option("--runs", arguments.runs, "How many runs to time")
                          ->check(CLI::Range(int64_t{1}, kMostRuns).description(""));
  bench.add_option("--seconds", arguments.seconds, "How long to time runs; 2 by default")
      ->check(CLI::Range(0.0, 86400.0).description(""))
      ->excludes(runs);
  bench.add_option("--warmup", arguments.warmup, "Untimed runs after the first; 2 by default")
      ->check(CLI::Range(int64_t{0}, kMostRuns).description(""));
  bench.add_flag("--steps", arguments.steps, "Also give the time and GFLOP/s by step and by kernel");
}

void add_quantize_flags(CLI::App& command, QuantizeArguments& given) {
  const auto add_text = [&](const std::string& flag, std::optional<std::string>& text, const std::string& help) {
    return command.add_option_function<std::string>(
        flag, [&text](const std::string& word) { text = word; }, help);
  };
  const auto set_budget = [&given](double error) {
    if (!(error >= 0)) throw UsageError(format("--max-error must be a number from 0 up, got {}", error));
    given.max_error = error;
  };
  add_text("-o,--output", given.output, "The file to write; MODEL.quantized.onnx by default")->type_name("FILE");
  add_text("--data", given.data, "Samples: a .npy or .npz file of many, or a folder with a file for each")
      ->type_name("PATH");
  command.add_option_function<double>("--max-error", set_budget, "The relative output error to stay within");
  command.add_option("--method", given.method, "auto is static for convolutional networks, and else dynamic")
      ->check(CLI::IsMember({"auto", "dynamic", "static", "int4", "fp16"}));
  add_text("--calibration", given.calibration, "For static; minmax by default")
      ->check(CLI::IsMember({"minmax", "entropy", "percentile"}));
  command.add_option("--block-size", given.block_size, "For int4: the weights that share a scale; 32 by default")
      ->check(CLI::IsMember({"16", "32", "64", "128", "256"}));
  command.add_flag("--keep-io-types", given.keep_io_types, "For fp16: inputs and outputs stay float32");
  add_repeated(command, "--exclude", "NODE", given.excluded, "A node to leave as it is");
  command.add_flag("--external-data", given.external_data, "Put the weights in a second file even under 2 GB");
}

class ToolFlags final : public Flags {
 public:
  explicit ToolFlags(CLI::App& command) : command_(command) {}

  void text(const std::string& name, const std::string& type, std::string& value, const std::string& help) override {
    command_.add_option(name, value, help)->type_name(type)->required(!name.starts_with('-'));
  }
  void repeated(const std::string& name, const std::string& type, std::vector<std::string>& values,
                const std::string& help) override {
    add_repeated(command_, name, type, values, help);
  }
  void choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
              const std::string& help) override {
    command_.add_option(name, value, help)->check(CLI::IsMember(choices));
  }
  void integer(const std::string& name, int64_t least, int64_t most, int64_t& value, const std::string& help) override {
    command_.add_option(name, value, help)->check(CLI::Range(least, most).description(""));
  }
  void number(const std::string& name, double least, double most, double& value, const std::string& help) override {
    const auto keep = [=, &value](double given) {
      if (!(given >= least && given <= most)) {
        throw UsageError(format("{} must be a number from {} to {}, got {}", name, least, most, given));
      }
      value = given;
    };
    command_.add_option_function<double>(name, keep, help);
  }
  void toggle(const std::string& name, bool& value, const std::string& help) override {
    command_.add_flag(name, value, help);
  }

 private:
  CLI::App& command_;
};

void add_tool(CLI::App& app, const std::shared_ptr<Tool>& tool, Arguments& arguments, SessionWords& words) {
  const Tool::Description about = tool->describe();
  CLI::App& command =
      (about.runs_model ? add_model_command : add_command)(app, about.name, about.help, arguments, words);
  if (about.runs_model) {
    add_input_flags(command, arguments);
    add_shape_flag(command, arguments);
  }
  ToolFlags flags(command);
  tool->declare(flags);
  command.callback([tool, &arguments] { arguments.tool = tool; });
}

std::string command_names(CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) names.push_back(command->get_name());
  const std::string last = names.back();
  names.pop_back();
  return format("{} or {}", join(names, ", "), last);
}

}  // namespace

void parse_arguments(int count, const char* const* words, Arguments& arguments) {
  CLI::App app("Runs ONNX models.", "tenspeed");
  app.require_subcommand(0, 1);
  bool wants_version = false;
  app.add_flag("--version", wants_version, "Print the version and exit");
  SessionWords session;

  CLI::App& info = add_model_command(app, "info", "Describe a model", arguments, session);
  info.add_flag("--report", arguments.report, "Also load it, and say where each node runs");

  CLI::App& run = add_model_command(app, "run", "Run a model once, and print its outputs as JSON", arguments, session);
  add_input_flags(run, arguments);
  add_repeated(run, "--output", "NAME", arguments.outputs, "An output to give; all by default");
  run.add_option("--output-dir", arguments.output_folder, "Write the outputs there as .npy files")->type_name("DIR");

  CLI::App& optimize =
      add_model_command(app, "optimize", "Save the optimised graph as standard ONNX", arguments, session);
  optimize.add_option("output,-o,--output", arguments.session.optimized_model_path, "The .onnx file to write")
      ->required()
      ->type_name("FILE");

  CLI::App& convert = add_model_command(app, "convert", "Turn .onnx into .ort, or back", arguments, session);
  convert.add_option("output,-o,--output", arguments.session.optimized_model_path, "Beside the model by default")
      ->type_name("FILE");

  CLI::App& quantize = add_model_command(app, "quantize", "Save a model in lower precision", arguments, session);
  add_quantize_flags(quantize, arguments.quantize);

  CLI::App& bench = add_model_command(app, "bench", "Time a model, making up the inputs not given", arguments, session);
  add_input_flags(bench, arguments);
  add_bench_flags(bench, arguments);

  Tools tools;
  register_all_tools(tools);
  for (const std::shared_ptr<Tool>& tool : tools) add_tool(app, tool, arguments, session);

  std::string cache_action = "list";
  CLI::App& cache = add_command(app, "cache", "List or clear the cache of compiled models", arguments, session);
  cache.add_option("action", cache_action, "list by default")->check(CLI::IsMember({"list", "clear"}));

  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    arguments.help = app.help();
    return;
  } catch (const CLI::ParseError& error) {
    throw UsageError(format("{}; see --help", error.what()));
  }
  if (!session.settings.empty()) read_settings_file(session, arguments);
  read_session_words(session, arguments.session);
  for (const CLI::App* command : app.get_subcommands()) {
    const CLI::Option* model = command->get_option_no_throw("model");
    if (model != nullptr && model->count() == 0 && arguments.model.empty())
      throw UsageError("model is required, or --settings that name one; see --help");
  }
  if (wants_version) {
    arguments.command = Command::Version;
  } else if (info.parsed()) {
    arguments.command = Command::Info;
  } else if (run.parsed()) {
    arguments.command = Command::Run;
  } else if (optimize.parsed()) {
    arguments.command = Command::Optimize;
  } else if (convert.parsed()) {
    arguments.command = Command::Convert;
  } else if (quantize.parsed()) {
    arguments.command = Command::Quantize;
  } else if (bench.parsed()) {
    arguments.command = Command::Bench;
  } else if (cache.parsed()) {
    arguments.command = cache_action == "clear" ? Command::ClearCache : Command::ListCache;
  } else if (arguments.tool) {
    arguments.command = Command::Tool;
  } else {
    throw UsageError(format("expected a command: {}; see --help", command_names(app)));
  }
}

}  // namespace tenspeed::cli
