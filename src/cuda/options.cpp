#include "cuda/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <map>

#include "core/check.h"
#include "core/nearest_word.h"
#include "runtime/gpu_library.h"

namespace tenspeed::cuda {
namespace {

using Text = const std::string&;
using Readers = std::map<std::string_view, std::function<void(Text)>>;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t first = 0, end = 0; end != std::string_view::npos; first = end + 1) {
    end = text.find(separator, first);
    parts.push_back(trimmed(text.substr(first, end - first)));
  }
  return parts;
}

uint64_t number(std::string_view text, uint64_t most = UINT64_MAX) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size() && value <= most,
          "expected a whole number from 0 to {}, got '{}'", most, text);
  return value;
}

size_t one_of(Text text, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, text);
  require(found != choices.end(), "expected one of {}, got '{}'", join(choices, ", "), text);
  return found - choices.begin();
}

bool is_on(Text text) { return one_of(text, {"0", "1", "False", "True", "false", "true"}) % 2 == 1; }

/// "ids:1x8,mask:1x8". A name may hold colons.
std::map<std::string, Shape> shapes(Text text) {
  std::map<std::string, Shape> named;
  for (const std::string_view entry : split(text, ',')) {
    if (entry.empty()) continue;
    const size_t colon = entry.rfind(':');
    require(colon != std::string_view::npos, "expected name:1x3x8, got '{}'", entry);
    const auto [shape, is_new] = named.try_emplace(std::string(entry.substr(0, colon)));
    require(is_new, "expected one shape for '{}', got several", shape->first);
    for (const std::string_view size : split(entry.substr(colon + 1), 'x'))
      shape->second.push_back(static_cast<int64_t>(number(size, INT32_MAX)));
  }
  return named;
}

class Parser {
 public:
  explicit Parser(bool builds_engine) {
    options_.builds_engine = builds_engine;
    add_shared();
    builds_engine ? add_engine() : add_cuda();
  }

  void read(Text key, Text value) {
    const auto reader = readers_.find(key);
    if (reader == readers_.end()) {
      std::vector<std::string_view> known;
      for (const auto& entry : readers_) known.push_back(entry.first);
      fail(ErrorCode::InvalidArgument, "the option '{}' is unknown; the nearest is '{}'", key,
           nearest_word(key, known));
    }
    try {
      reader->second(value);
    } catch (...) {
      rethrow_at(format("option '{}'", key));
    }
    options_.text += format("{}{}={}", options_.text.empty() ? "" : ", ", key, value);
  }

  Options finish() {
    if (options_.user_stream == 0U && disowns_stream_) options_.user_stream.reset();
    if (caches_engine_) options_.engine_folder = engine_folder_.empty() ? "." : engine_folder_;
    if (caches_timing_) options_.timing_folder = timing_folder_.empty() ? engine_folder_ : timing_folder_;
    if (options_.timing_folder == "") options_.timing_folder = ".";
    for (const auto& some : profile_) {
      for (const auto& [name, shape] : some) {
        require(
            std::ranges::all_of(profile_, [&input = name](const auto& other) { return other.contains(input); }),
            "'{}' needs a shape in each of trt_profile_min_shapes, trt_profile_opt_shapes and trt_profile_max_shapes",
            name);
      }
    }
    for (const auto& [name, least] : profile_[0]) {
      const ShapeRange& range =
          options_.profile.emplace_back(ShapeRange{name, least, profile_[1][name], profile_[2][name]});
      require(std::ranges::equal(least, range.usual, std::less_equal()) &&
                  std::ranges::equal(range.usual, range.most, std::less_equal()),
              "the profile of '{}' must have min <= opt <= max on each axis, got {}, {} and {}", name, least,
              range.usual, range.most);
    }
    return options_;
  }

 private:
  void add_switch(std::string_view key, bool& value) {
    readers_[key] = [&value](Text text) { value = is_on(text); };
  }
  void add_text(std::string_view key, std::string& value) {
    readers_[key] = [&value](Text text) { value = text; };
  }
  /// These steer how ONNX Runtime gets to its answer, and have no counterpart here.
  void ignore(std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) readers_[key] = [](Text /*text*/) {};
  }
  void refuse(std::initializer_list<std::string_view> keys, std::string_view why) {
    for (const std::string_view key : keys) {
      readers_[key] = [why](Text text) {
        require(text.empty() || text == "0" || text == "False" || text == "false", why);
      };
    }
  }

  void add_shared() {
    readers_["device_id"] = [this](Text text) { options_.device = static_cast<int>(number(text, INT32_MAX)); };
    readers_["gpu_mem_limit"] = [this](Text text) { options_.memory_limit = number(text); };
    readers_["arena_extend_strategy"] = [this](Text text) {
      options_.rounds_to_powers_of_two = one_of(text, {"kNextPowerOfTwo", "kSameAsRequested", "0", "1"}) % 2 == 0;
    };
    readers_["user_compute_stream"] = [this](Text text) { options_.user_stream = number(text); };
    readers_["has_user_compute_stream"] = [this](Text text) { disowns_stream_ = !is_on(text); };
    add_switch("use_tf32", options_.uses_tf32);
  }

  void add_cuda() {
    add_switch("enable_cuda_graph", options_.uses_graphs);
    readers_["cudnn_conv_algo_search"] = [this](Text text) {
      options_.searches_convolutions = one_of(text, {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"}) == 0;
    };
    readers_["cudnn_conv_use_max_workspace"] = [this](Text text) {
      if (!is_on(text)) options_.workspace_limit = size_t{32} << 20;
    };
    // Copies are always in order with the run's stream.
    readers_["do_copy_in_default_stream"] = is_on;
    ignore({"cudnn_conv1d_pad_to_nc1d", "enable_skip_layer_norm_strict_mode", "fuse_conv_bias", "prefer_nhwc",
            "sdpa_kernel", "tunable_op_enable", "tunable_op_max_tuning_duration_ms", "tunable_op_tuning_enable",
            "use_ep_level_unified_stream"});
    refuse({"gpu_external_alloc", "gpu_external_empty_cache", "gpu_external_free"},
           "an external allocator is not supported");
  }

  void add_engine() {
    add_switch("trt_fp16_enable", options_.uses_fp16);
    add_switch("trt_cuda_graph_enable", options_.uses_graphs);
    add_switch("trt_engine_cache_enable", caches_engine_);
    add_switch("trt_timing_cache_enable", caches_timing_);
    add_text("trt_engine_cache_path", engine_folder_);
    add_text("trt_timing_cache_path", timing_folder_);
    readers_["trt_engine_cache_prefix"] = [this](Text text) {
      require(text.find('/') == std::string::npos, "expected the start of a file's name, got '{}'", text);
      if (!text.empty()) options_.engine_prefix = text;
    };
    readers_["trt_max_workspace_size"] = [this](Text text) {
      options_.workspace_limit = number(text) == 0 ? SIZE_MAX : number(text);
    };
    readers_["trt_builder_optimization_level"] = [this](Text text) {
      options_.effort = static_cast<int>(number(text, 5));
    };
    size_t position = 0;
    for (const auto* key : {"trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes"}) {
      readers_[key] = [&named = profile_[position++]](Text text) { named = shapes(text); };
    }
    // Candidates are always timed one at a time.
    readers_["trt_force_sequential_engine_build"] = is_on;
    ignore({"trt_auxiliary_streams", "trt_build_heuristics_enable", "trt_context_memory_sharing_enable",
            "trt_detailed_build_log", "trt_dla_core", "trt_dump_subgraphs", "trt_engine_hw_compatible",
            "trt_force_timing_cache", "trt_layer_norm_fp32_fallback", "trt_max_partition_iterations",
            "trt_min_subgraph_size", "trt_sparsity_enable", "trt_tactic_sources"});
    refuse({"trt_dla_enable"}, "DLA is not supported: this is Tenspeed's engine builder, not NVIDIA's TensorRT");
    refuse({"trt_int8_enable", "trt_int8_calibration_table_name", "trt_int8_use_native_calibration_table"},
           "INT8 calibration tables are not supported: this is Tenspeed's engine builder, not NVIDIA's TensorRT");
    refuse({"trt_bf16_enable", "trt_dump_ep_context_model", "trt_engine_decryption_enable",
            "trt_extra_plugin_lib_paths", "trt_weight_stripped_engine_enable"},
           "it is not supported: this is Tenspeed's engine builder, not NVIDIA's TensorRT");
  }

  Options options_;
  Readers readers_;
  bool disowns_stream_ = false;
  bool caches_engine_ = false;
  bool caches_timing_ = false;
  std::string engine_folder_;
  std::string timing_folder_;
  std::array<std::map<std::string, Shape>, 3> profile_;
};

}  // namespace

Options parse_options(const ProviderChoice& choice) {
  Parser parser(choice.name == kEngineProviderName);
  for (const auto& [key, value] : choice.options) parser.read(key, value);
  return parser.finish();
}

}  // namespace tenspeed::cuda
