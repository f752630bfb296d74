#include "tenspeed/stage_c.h"

#include "core/check.h"
#include "stage/frame_runner.h"
#include "stage/settings_file.h"

using namespace tenspeed;

struct TenspeedStage {
  TenspeedStage(const Settings& settings, StageCallbacks callbacks)
      : runner(settings, std::move(callbacks)), report(to_json(runner.session().report())) {
    for (const std::string& name : runner.output_names()) output_names.push_back(name.c_str());
  }

  stage::FrameRunner runner;
  std::string report;
  std::vector<const char*> output_names;
};

namespace {

thread_local std::string last_error;

TenspeedStatus status_for(ErrorCode code) {
  if (code == ErrorCode::InvalidArgument) return TENSPEED_INVALID_ARGUMENT;
  if (code == ErrorCode::NoSuchFile) return TENSPEED_NO_SUCH_FILE;
  if (code == ErrorCode::InvalidProtobuf || code == ErrorCode::InvalidGraph) return TENSPEED_INVALID_MODEL;
  return code == ErrorCode::EPFail ? TENSPEED_GPU_FAILED : TENSPEED_FAILED;
}

template <class Work>
TenspeedStatus guarded(const Work& work) noexcept {
  try {
    work();
    return TENSPEED_OK;
  } catch (const Error& error) {
    last_error = error.what();
    return status_for(error.code());
  } catch (const std::exception& error) {
    last_error = error.what();
    return TENSPEED_FAILED;
  }
}

template <class T>
T& given(T* pointer, std::string_view name) {
  require(pointer != nullptr, "expected a pointer for '{}', got null", name);
  return *pointer;
}

// A packet is its slot, so that a frame allocates no handle.
const stage::Slot& slot_of(const TenspeedOutputPacket* packet) {
  return given(reinterpret_cast<const stage::Slot*>(packet), "packet");
}

template <class To, class From>
To copy_metadata(const From& from) {
  return {from.frame_id, from.timestamp_ns, from.source_id, from.width, from.height, from.user_data};
}

TenspeedPercentiles to_c(const Percentiles& from) {
  return {from.min, from.p50, from.p90, from.p99, from.max, from.mean};
}

FramePacket from_c(const TenspeedFramePacket& frame) {
  constexpr size_t kMostAxes = 64;
  const TenspeedTensor& tensor = frame.tensor;
  require(tensor.rank <= kMostAxes, "a frame's rank must be at most {}, got {}", kMostAxes, tensor.rank);
  if (tensor.rank > 0) given(tensor.shape, "shape");
  const std::optional<DType> dtype = dtype_from_onnx(tensor.dtype);
  require(dtype.has_value(), "a frame's dtype must be a number of ONNX's, such as TENSPEED_FLOAT32, got {}",
          tensor.dtype);
  return {copy_metadata<FrameMetadata>(frame.metadata),
          {*dtype, Shape(tensor.shape, tensor.shape + tensor.rank), tensor.data, tensor.bytes, tensor.device},
          frame.ready_event,
          frame.outputs_on_host != 0};
}

StageCallbacks from_c(const TenspeedStageCallbacks& from) {
  StageCallbacks callbacks;
  if (from.on_span != nullptr) {
    callbacks.on_span = [from](const StageSpan& span) {
      const TenspeedSpan plain{span.name, copy_metadata<TenspeedFrameMetadata>(span.metadata), span.start_ns,
                               span.wall_seconds, span.device_seconds.value_or(-1)};
      from.on_span(from.context, &plain);
    };
  }
  if (from.on_progress != nullptr)
    callbacks.on_progress = [from](int64_t done, int64_t total) { from.on_progress(from.context, done, total); };
  return callbacks;
}

}  // namespace

const char* tenspeed_stage_last_error() { return last_error.c_str(); }

TenspeedStatus tenspeed_stage_from_path(const char* path, const TenspeedStageCallbacks* callbacks,
                                        TenspeedStage** stage) {
  return guarded([&] {
    given(stage, "stage") = nullptr;
    *stage = new TenspeedStage(stage::read_stage_settings(&given(path, "path")),
                               callbacks != nullptr ? from_c(*callbacks) : StageCallbacks());
  });
}

void tenspeed_stage_release(TenspeedStage* stage) { delete stage; }

TenspeedStatus tenspeed_stage_info(const TenspeedStage* stage, TenspeedStageInfo* info) {
  return guarded([&] {
    const stage::FrameRunner& runner = given(stage, "stage").runner;
    const auto& [name, type] = runner.input().port();
    const Shape& shape = runner.input().warmup_shape();
    const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(type.dtype);
    given(info, "info") = {
        runner.session().providers().front().c_str(),
        stage->report.c_str(),
        name.c_str(),
        {static_cast<int32_t>(type.dtype), runner.device(), shape.data(), shape.size(), nullptr, bytes},
        stage->output_names.data(),
        stage->output_names.size()};
  });
}

TenspeedStatus tenspeed_stage_process(TenspeedStage* stage, const TenspeedFramePacket* frame,
                                      TenspeedOutputPacket** outputs) {
  return guarded([&] {
    given(outputs, "outputs") = nullptr;
    stage::SlotPtr slot = given(stage, "stage").runner.process(from_c(given(frame, "frame")));
    *outputs = reinterpret_cast<TenspeedOutputPacket*>(slot.release());
  });
}

TenspeedStatus tenspeed_stage_telemetry(TenspeedStage* stage, TenspeedTelemetry* telemetry) {
  return guarded([&] {
    const StageTelemetry summary = given(stage, "stage").runner.spans().summary();
    given(telemetry, "telemetry") = {summary.frames, summary.failed_frames};
    for (size_t i = 0; i < summary.spans.size(); ++i) {
      const auto& [name, wall, device] = summary.spans[i];
      telemetry->spans[i] = {name, to_c(wall), to_c(device.value_or(Percentiles{-1, -1, -1, -1, -1, -1}))};
    }
  });
}

TenspeedStatus tenspeed_stage_reset_telemetry(TenspeedStage* stage) {
  return guarded([&] { given(stage, "stage").runner.spans().reset(); });
}

TenspeedStatus tenspeed_packet_info(const TenspeedOutputPacket* packet, TenspeedPacketInfo* info) {
  return guarded([&] {
    const stage::Slot& slot = slot_of(packet);
    given(info, "info") = {copy_metadata<TenspeedFrameMetadata>(slot.metadata), slot.outputs.size(), slot.done_event()};
  });
}

TenspeedStatus tenspeed_packet_output(const TenspeedOutputPacket* packet, size_t index, TenspeedOutput* output) {
  return guarded([&] {
    const std::vector<StageOutput>& outputs = slot_of(packet).outputs;
    require(index < outputs.size(), "an output's index must be under {}, got {}", outputs.size(), index);
    const auto& [dtype, shape, data, bytes, device] = outputs[index].tensor;
    given(output, "output") = {outputs[index].name.data(),
                               {static_cast<int32_t>(dtype), device, shape.data(), shape.size(), data, bytes}};
  });
}

TenspeedStatus tenspeed_packet_wait(const TenspeedOutputPacket* packet) {
  return guarded([&] { slot_of(packet).wait(); });
}

void tenspeed_packet_release(TenspeedOutputPacket* packet) {
  if (packet != nullptr) stage::Recycle()(reinterpret_cast<stage::Slot*>(packet));
}
