// The playground: runs a stage on synthetic frames.

#include "tenspeed/stage.h"

#include "core/format.h"
#include "json_output.h"
#include "progress.h"
#include "stage/frame_input.h"
#include "stage/settings_file.h"
#include "table.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

std::string device_name(int device) { return device == kOnHost ? "cpu" : format("cuda:{}", device); }

/// Gathers the JSON and the tables side by side.
class Summary {
 public:
  void add_provider(const Stage& stage) {
    const Report& report = stage.session().report();
    const std::string& precision = stage.device() == kOnHost ? report.precision : report.gpu.precision;
    text_ += format("Provider: {} on {}, in {}\n", stage.provider(), device_name(stage.device()), precision);
    JsonFields passed_over;
    for (const Report::Provider& provider : report.providers) {
      if (provider.available) continue;
      passed_over.emplace_back(provider.name, json_string(provider.reason));
      text_ += without_controls(format("Passed over {}: {}", provider.name, provider.reason)) + "\n";
    }
    fields_ = {{"provider", json_string(stage.provider())},
               {"device", json_string(device_name(stage.device()))},
               {"precision", json_string(precision)},
               {"passed_over", json_object(passed_over)},
               {"engine_cache", json_string(report.gpu.engine_cache.status)},
               {"timing_cache", json_string(report.gpu.timing_cache.status)}};
    if (!report.gpu.builder.empty()) {
      text_ += format("Engine: {}; engine cache: {}; timing cache: {}\n", report.gpu.builder,
                      report.gpu.engine_cache.status, report.gpu.timing_cache.status);
    }
    text_ += "\n";
  }

  void add_tensors(const std::string& key, const std::string& heading, std::span<const StageOutput> tensors) {
    JsonFields items;
    Table table("llll", {heading, "Type", "Shape", "Device"});
    for (const auto& [name, view] : tensors) {
      JsonFields item = json_type_fields(Tensor::borrow(view.dtype, view.shape, nullptr));
      item.emplace_back("device", json_string(device_name(view.device)));
      items.emplace_back(name, json_object(item));
      table.add({std::string(name), to_string(view.dtype), to_string(view.shape), device_name(view.device)});
    }
    fields_.emplace_back(key, json_object(items));
    text_ += table.text();
  }

  void add_spans(const StageTelemetry& telemetry) {
    JsonFields spans;
    Table table("llrrrrrr", {"Span, ms", "Clock", "min", "p50", "p90", "p99", "max", "mean"});
    for (const auto& [name, wall, device] : telemetry.spans) {
      const std::string wall_json = add_row(table, {name, "wall"}, wall);
      const std::string device_json = device ? add_row(table, {name, "device"}, *device) : "null";
      spans.emplace_back(name, json_object({{"wall_ms", wall_json}, {"device_ms", device_json}}));
    }
    fields_.emplace_back("frames", std::to_string(telemetry.frames));
    fields_.emplace_back("spans", json_object(spans));
    text_ += format("{}Frames: {}\n", table.text(), telemetry.frames);
  }

  Answer answer() const { return {json_object(fields_), text_}; }

 private:
  /// Returns the same as JSON.
  static std::string add_row(Table& table, std::vector<std::string> row, const Percentiles& times) {
    const std::pair<const char*, double> figures[] = {{"min", times.min}, {"p50", times.p50}, {"p90", times.p90},
                                                      {"p99", times.p99}, {"max", times.max}, {"mean", times.mean}};
    JsonFields fields;
    for (const auto& [name, seconds] : figures) {
      fields.emplace_back(name, format("{:.6f}", 1e3 * seconds));
      row.push_back(format("{:.4f}", 1e3 * seconds));
    }
    table.add(row);
    return json_object(fields);
  }

  JsonFields fields_;
  std::string text_;
};

class StageTool final : public Tool {
 public:
  Description describe() const override { return {"stage", "Run a pipeline stage on synthetic frames", false}; }

  void declare(Flags& flags) override {
    flags.text("file", "CONFIG", path_, "The TOML file");
    flags.integer("--frames", 1, 1'000'000'000, frames_, "How many frames to time; 100 by default");
    flags.toggle("--outputs-on-host", outputs_on_host_, "Bring the outputs from the GPU to the host");
  }

  Answer run(const Arguments& arguments) override {
    Settings settings = stage::read_stage_settings(path_);
    for (const auto& [key, value] : arguments.session.config) settings.config[key] = value;
    if (arguments.session.log_severity != Settings().log_severity)
      settings.log_severity = arguments.session.log_severity;
    ProgressDisplay display(settings.log_severity);
    Stage stage(settings, {.on_progress = [&](auto... step) { display.show("Building the engine", step...); }});

    const DType dtype = stage.session().inputs()[0].type.dtype;
    const Tensor picture = stage::synthetic_frame(dtype, stage.warmup_shape(), stage.device());
    FramePacket frame{.tensor = stage::view_of(picture, stage.device()), .outputs_on_host = outputs_on_host_};
    OutputPacket latest;
    for (int64_t id = 0; id < frames_; ++id) {
      frame.metadata.frame_id = id;
      latest = {};
      latest = stage.process(frame);
      latest.wait();
      display.show("Running frames", id, frames_);
    }

    Summary summary;
    summary.add_provider(stage);
    const StageOutput input{stage.input_name(), frame.tensor};
    summary.add_tensors("inputs", "Input", {&input, 1});
    summary.add_tensors("outputs", "Output", latest.outputs());
    summary.add_spans(stage.telemetry());
    return summary.answer();
  }

 private:
  std::string path_;
  int64_t frames_ = 100;
  bool outputs_on_host_ = false;
};

}  // namespace

void register_stage(Tools& tools) { tools.push_back(std::make_shared<StageTool>()); }

}  // namespace tenspeed::cli
