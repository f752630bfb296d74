#include "tenspeed/stage.h"

#include <algorithm>

#include "core/check.h"
#include "stage/frame_runner.h"
#include "stage/settings_file.h"

namespace tenspeed {
namespace {

const stage::Slot& contents(const stage::SlotPtr& slot) {
  require(slot != nullptr, "expected a packet from a stage, got an empty one");
  return *slot;
}

}  // namespace

const FrameMetadata& OutputPacket::metadata() const { return contents(slot_).metadata; }
std::span<const StageOutput> OutputPacket::outputs() const { return contents(slot_).outputs; }

const TensorView& OutputPacket::output(std::string_view name) const {
  const std::span<const StageOutput> all = outputs();
  const auto found = std::ranges::find(all, name, &StageOutput::name);
  if (found != all.end()) return found->tensor;
  fail(ErrorCode::InvalidArgument, "there is no output '{}'; the outputs are '{}'", name,
       join(slot_->pool->output_names(), "', '"));
}

void* OutputPacket::done_event() const { return contents(slot_).done_event(); }
bool OutputPacket::is_done() const { return !contents(slot_).events || slot_->events->done.is_done(); }
void OutputPacket::wait() const { contents(slot_).wait(); }

Stage Stage::from_path(const std::string& path, StageCallbacks callbacks) {
  return Stage(stage::read_stage_settings(path), std::move(callbacks));
}

Stage::Stage(const Settings& settings, StageCallbacks callbacks)
    : runner_(std::make_unique<stage::FrameRunner>(settings, std::move(callbacks))) {}
Stage::Stage(Stage&&) noexcept = default;
Stage& Stage::operator=(Stage&&) noexcept = default;
Stage::~Stage() = default;

const std::string& Stage::input_name() const { return runner_->input().port().name; }
const std::vector<std::string>& Stage::output_names() const { return runner_->output_names(); }
const std::string& Stage::provider() const { return session().providers().front(); }
int Stage::device() const { return runner_->device(); }
const Shape& Stage::warmup_shape() const { return runner_->input().warmup_shape(); }
const Session& Stage::session() const { return runner_->session(); }

OutputPacket Stage::process(const FramePacket& packet) {
  OutputPacket outputs;
  outputs.slot_ = runner_->process(packet);
  return outputs;
}

StageTelemetry Stage::telemetry() { return runner_->spans().summary(); }
void Stage::reset_telemetry() { runner_->spans().reset(); }

}  // namespace tenspeed
