#include "stage/frame_runner.h"

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "formats/onnx.h"
#include "runtime/gpu_library.h"
#include "stage/settings_file.h"

namespace tenspeed::stage {
namespace {

/// The engine needs the profile's name before there is a session to ask.
std::string first_input_name(const std::string& path) {
  const Model model = read_onnx(path);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (!model.defaults[i]) return model.inputs[i].name;
  }
  return "";
}

Session open_session(Settings settings, const StageCallbacks& callbacks) {
  require(!settings.model.empty(), "a stage needs the path of a model, got none");
  const std::string path = full_path(settings.model);
  if (settings.input_profile && settings.input_profile->name.empty())
    settings.input_profile->name = first_input_name(path);
  for (const std::string& folder : {settings.engine_cache, settings.timing_cache}) {
    if (!folder.empty()) make_folder(full_path(folder));
  }
  SessionOptions options = settings.session_options();
  options.on_progress = callbacks.on_progress;
  Session session(path, options);
  const bool insists = settings.backend == Backend::Engine && !settings.enable_fallback_cuda;
  if (insists && session.providers().front() != kEngineProviderName) {
    fail(ErrorCode::EPFail, "{}: {} cannot be used, and enable_fallback_cuda is false: {}", path, kEngineProviderName,
         session.report().providers.front().reason);
  }
  return session;
}

FrameInput find_input(const Session& session, const Settings& settings) try {
  return {session, settings};
} catch (...) {
  rethrow_at(full_path(settings.model));
}

bool runs_on_gpu(const Session& session) {
  return session.providers().front() == kEngineProviderName || session.providers().front() == kCudaProviderName;
}

}  // namespace

FrameRunner::FrameRunner(const Settings& settings, StageCallbacks callbacks)
    : session_(open_session(settings, callbacks)),
      input_(find_input(session_, settings)),
      device_(runs_on_gpu(session_) ? settings.device : kOnHost),
      slots_(std::make_shared<SlotPool>(session_.outputs())),
      spans_(std::move(callbacks.on_span)),
      output_shapes_(session_.outputs().size()) {
  warm_up(settings.warmup_runs);
}

FrameRunner::~FrameRunner() {
  try {
    spans_.finish();
  } catch (const Error&) {
  }
  slots_->close();
}

void FrameRunner::warm_up(int runs) try {
  if (runs <= 0) return;
  const Tensor frame = synthetic_frame(input_.port().type.dtype, input_.warmup_shape(), device_);
  FrameTimes ignored;
  for (int run = 0; run < runs; ++run) run_frame({.tensor = view_of(frame, device_)}, ignored)->wait();
} catch (const Error& error) {
  fail(error.code(), "{}; this was in the warm-up at the shape {}, which 'opt' in [input_profile] changes",
       error.what(), input_.warmup_shape());
}

SlotPtr FrameRunner::process(const FramePacket& packet) {
  SlotPtr slot;
  try {
    const std::lock_guard lock(turn_);
    FrameTimes times{packet.metadata};
    slot = run_frame(packet, times);
    times.events = slot->events;
    spans_.add(std::move(times));
  } catch (...) {
    spans_.add_failure();
    rethrow_at(format("frame {}", packet.metadata.frame_id));
  }
  spans_.collect();
  return slot;
}

SlotPtr FrameRunner::run_frame(const FramePacket& packet, FrameTimes& times) {
  times.start = Clock::now();
  const Feed feed = input_.admit(packet);
  const int place = packet.outputs_on_host ? kOnHost : device_;
  SlotPtr slot = slots_->take();
  for (Fetch& fetch : slot->fetches) fetch = {fetch.name, {}, place};
  const bool is_bound = output_shapes_.bind(packet.tensor.shape, *slot);
  if (device_ != kOnHost) renew_events(*slot);
  set_events(packet, *slot);
  times.bound = Clock::now();

  if (is_bound) {
    run_bound(feed, *slot);
  } else {
    run_unbound(feed, *slot);
  }
  times.ran = Clock::now();

  slot->metadata = packet.metadata;
  for (size_t i = 0; i < slot->fetches.size(); ++i)
    slot->outputs[i].tensor = view_of(slot->fetches[i].value.tensor(), place);
  times.end = Clock::now();
  return slot;
}

void FrameRunner::run_bound(const Feed& feed, Slot& slot) try {
  session_.run_into({&feed, 1}, slot.fetches, &run_options_);
} catch (const Error& error) {
  // An output's shape may depend on the data, as a detector's boxes do.
  if (error.code() == ErrorCode::InvalidArgument && run_unbound(feed, slot)) return;
  slot.wait();
  throw;
}

bool FrameRunner::run_unbound(const Feed& feed, Slot& slot) {
  for (Fetch& fetch : slot.fetches) fetch.value = {};
  session_.run_into({&feed, 1}, slot.fetches, &run_options_);
  return output_shapes_.learn(feed.value.tensor().shape(), slot);
}

// The span log holds a frame's events until it has read their times, which may be after the packet was dropped.
void FrameRunner::renew_events(Slot& slot) {
  const auto is_free = [](const std::shared_ptr<FrameEvents>& events) { return events.use_count() == 1; };
  if (is_free(slot.events)) return;
  const auto spare = std::ranges::find_if(spare_events_, is_free);
  (spare != spare_events_.end() ? *spare : spare_events_.emplace_back(std::make_shared<FrameEvents>(device_)))
      .swap(slot.events);
  std::erase(spare_events_, nullptr);
}

void FrameRunner::set_events(const FramePacket& packet, const Slot& slot) {
  const bool is_on_host = packet.tensor.device == kOnHost;
  if (is_on_host && packet.ready_event != nullptr) {
    // It is this thread that reads the frame, so it is this thread that must wait.
    if (!waiting_stream_) waiting_stream_.emplace(*input_.gpu());
    waiting_stream_->wait_for(packet.ready_event);
    waiting_stream_->synchronize();
  }
  run_options_.wait_event = is_on_host ? nullptr : packet.ready_event;
  if (!slot.events) return;
  run_options_.start_event = slot.events->start.handle();
  run_options_.done_event = slot.events->done.handle();
  run_options_.asynchronous = !packet.outputs_on_host;
}

}  // namespace tenspeed::stage
