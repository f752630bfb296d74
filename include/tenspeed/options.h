#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenspeed/tensor.h"

namespace tenspeed {

class CustomOperator;

/// Cumulative, and numbered as in ONNX Runtime.
enum class OptimizationLevel { DisableAll = 0, Basic = 1, Extended = 2, Layout = 3, All = 99 };

struct ProviderChoice {
  std::string name;
  std::map<std::string, std::string> options = {};
};

struct SessionOptions {
  OptimizationLevel level = OptimizationLevel::All;
  /// The most threads that one run uses, the caller included; 0 means one for each core that the process may use.
  int threads = 0;
  /// Messages from this severity up go to stderr: 0 verbose, 1 info, 2 warning, 3 error, 4 none.
  int log_severity = 2;
  /// Where to write the optimised graph; empty for nowhere. It is ONNX, unless the path ends in ".ort".
  std::string optimized_model_path;
  /// In order of preference. The CPU comes last if it is not named.
  std::vector<ProviderChoice> providers;
  /// Config entries, such as "tenspeed.strict".
  std::map<std::string, std::string> config;
  /// Records the load and each run, until `Session::end_profiling` or the session's end writes them as a Chrome trace.
  bool enable_profiling = false;
  /// The trace's path is this, then "_", the date and time, and ".json".
  std::string profile_file_prefix = "onnxruntime_profile_";
  /// Fixed sizes for the inputs' dimensions of these names, or of these denotations.
  std::map<std::string, int64_t> dimensions_by_name;
  std::map<std::string, int64_t> dimensions_by_denotation;
  /// Values that replace the model's initializers of these names. They must not change while the session lives.
  std::map<std::string, Tensor> initializers;
  /// The bytes of external data files, by the location that the model gives. They are not needed after loading.
  std::map<std::string, std::string_view> external_files;
  /// Operators from outside the engine, as the C API adds them.
  std::vector<std::shared_ptr<const CustomOperator>> custom_operators;
  /// If set, gets the messages in place of stderr.
  std::function<void(int severity, const std::string& message)> on_log;
  /// If set, hears how far the building of a GPU engine has come.
  std::function<void(int64_t done, int64_t total)> on_progress;
};

/// One kernel's share of a run. The text lasts only as long as the callback.
struct StepTime {
  std::string_view node;
  std::string_view op;
  std::string_view kernel;
  double seconds = 0;
  /// The multiplications and additions that the matrix products in its operators stand for, whatever the algorithm.
  double flops = 0;
};

struct RunOptions {
  /// Set from any thread to make the runs that use these options fail soon.
  std::atomic<bool> terminate = false;
  /// If set, is called after each step.
  std::function<void(const StepTime&)> on_step;

  // For a session on a GPU. The events are cudaEvent_t, or null.
  void* wait_event = nullptr;   ///< the GPU waits for it before it reads an input
  void* start_event = nullptr;  ///< recorded after that wait
  void* done_event = nullptr;   ///< recorded once the outputs are written
  /// Lets the run return while outputs on the GPU are still being written. Tensors on the GPU must outlive the work.
  bool asynchronous = false;
};

}  // namespace tenspeed
