// tenspeed._native.stage, which tenspeed.stage wraps.

#include "tenspeed/stage.h"

#include "stage/settings_file.h"
#include "tenspeed/gpu.h"
#include "text.h"

namespace tenspeed::python {
namespace {

void* pointer_at(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)
uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

nb::list to_list(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return sizes;
}

nb::dict to_dict(const std::map<std::string, std::string>& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[to_text(key)] = to_text(value);
  return dict;
}

nb::object to_tuple(const std::optional<Percentiles>& times) {
  if (!times) return nb::none();
  return nb::make_tuple(times->min, times->p50, times->p90, times->p99, times->max, times->mean);
}

/// The listener must outlive the result. What it raises cannot end the stage's work.
template <class Call>
auto heard_by(nb::handle listener, Call call) {
  return [listener, call](const auto&... arguments) {
    const nb::gil_scoped_acquire held;
    try {
      call(listener, arguments...);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(listener);
    }
  };
}

/// It releases the GIL while it loads, and while it runs a frame.
class PythonStage {
 public:
  PythonStage(const nb::bytes& path, nb::object on_span, nb::object on_progress)
      : on_span_(std::move(on_span)), on_progress_(std::move(on_progress)) {
    StageCallbacks callbacks;
    if (!on_span_.is_none()) {
      callbacks.on_span = heard_by(on_span_, [](nb::handle listener, const StageSpan& span) {
        listener(span.name, span.metadata.frame_id, span.metadata.source_id, span.start_ns, span.wall_seconds,
                 span.device_seconds ? nb::cast(*span.device_seconds) : nb::none());
      });
    }
    if (!on_progress_.is_none())
      callbacks.on_progress = heard_by(on_progress_, [](nb::handle listener, auto... step) { listener(step...); });
    const Settings settings = stage::read_stage_settings(from_text(path));
    gpu_ = settings.device;
    const nb::gil_scoped_release released;
    stage_.emplace(settings, std::move(callbacks));
  }

  nb::dict describe() const {
    nb::list outputs;
    for (const std::string& name : stage_->output_names()) outputs.append(to_text(name));
    nb::dict fields;
    fields["input_name"] = to_text(stage_->input_name());
    fields["input_type"] = static_cast<int>(stage_->session().inputs()[0].type.dtype);
    fields["output_names"] = outputs;
    fields["provider"] = to_text(stage_->provider());
    fields["device"] = stage_->device();
    fields["gpu"] = gpu_;
    fields["warmup_shape"] = to_list(stage_->warmup_shape());
    fields["report"] = to_text(to_json(stage_->session().report()));
    return fields;
  }

  OutputPacket process(uint64_t frame_id, uint32_t source_id, int64_t onnx_type, const nb::tuple& sizes,
                       uintptr_t address, size_t bytes, int device, uintptr_t ready_event, bool outputs_on_host) {
    FramePacket packet{{.frame_id = frame_id, .source_id = source_id},
                       {dtype_from_onnx(onnx_type).value(), {}, pointer_at(address), bytes, device},
                       pointer_at(ready_event),
                       outputs_on_host};
    for (const nb::handle size : sizes) packet.tensor.shape.push_back(nb::cast<int64_t>(size));
    const nb::gil_scoped_release released;
    return stage_->process(packet);
  }

  nb::tuple telemetry() {
    const StageTelemetry summary = stage_->telemetry();
    nb::list spans;
    for (const auto& [name, wall, device] : summary.spans)
      spans.append(nb::make_tuple(name, to_tuple(wall), to_tuple(device)));
    return nb::make_tuple(summary.frames, summary.failed_frames, spans);
  }

  void reset_telemetry() { stage_->reset_telemetry(); }

 private:
  nb::object on_span_;
  nb::object on_progress_;
  int gpu_ = 0;
  std::optional<Stage> stage_;
};

nb::list describe_outputs(const OutputPacket& packet) {
  nb::list outputs;
  for (const auto& [name, view] : packet.outputs()) {
    outputs.append(nb::make_tuple(address_of(view.data), view.bytes, to_list(view.shape), static_cast<int>(view.dtype),
                                  view.device));
  }
  return outputs;
}

nb::dict read_settings(const nb::bytes& path) {
  const Settings settings = Settings::from_path(from_text(path));
  const SessionOptions options = settings.session_options();
  nb::dict providers;
  for (const auto& [name, values] : options.providers) providers[to_text(name)] = to_dict(values);
  nb::dict fields;
  fields["model"] = nb::bytes(settings.model.data(), settings.model.size());
  fields["callers"] = settings.callers;
  fields["batch"] = settings.batch;
  fields["level"] = static_cast<int>(options.level);
  fields["threads"] = options.threads;
  fields["log_severity"] = options.log_severity;
  fields["config"] = to_dict(options.config);
  fields["providers"] = providers;
  return fields;
}

void download(uintptr_t target, uintptr_t source, int device, size_t bytes) {
  gpu::copy(pointer_at(target), kOnHost, pointer_at(source), device, bytes);
}

}  // namespace

void register_stage(nb::module_& parent) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  nb::module_ module = parent.def_submodule("stage");
  nb::class_<OutputPacket>(module, "OutputPacket")
      .def("outputs", describe_outputs)
      .def("done_event", [](const OutputPacket& self) { return address_of(self.done_event()); })
      .def("is_done", &OutputPacket::is_done)
      .def("wait", &OutputPacket::wait, WithoutGil());
  nb::class_<PythonStage>(module, "Stage")
      .def(nb::init<const nb::bytes&, nb::object, nb::object>(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("describe", &PythonStage::describe)
      .def("process", &PythonStage::process)
      .def("telemetry", &PythonStage::telemetry)
      .def("reset_telemetry", &PythonStage::reset_telemetry);
  module.def("read_settings", read_settings);
  module.def("download", download, WithoutGil());
}

}  // namespace tenspeed::python
