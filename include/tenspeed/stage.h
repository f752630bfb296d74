#pragma once

// A model as one stage of a real-time pipeline: frames in, outputs out. Events are cudaEvent_t.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenspeed/session.h"
#include "tenspeed/settings.h"

namespace tenspeed {

namespace stage {
class FrameRunner;
struct Slot;
struct Recycle {
  void operator()(Slot* slot) const noexcept;
};
}  // namespace stage

/// The stage hands it on unchanged.
struct FrameMetadata {
  uint64_t frame_id = 0;
  int64_t timestamp_ns = 0;
  uint32_t source_id = 0;
  uint32_t width = 0;  ///< of the picture before it was scaled
  uint32_t height = 0;
  void* user_data = nullptr;
};

/// A dense row-major array in memory that somebody else owns.
struct TensorView {
  DType dtype = DType::Float32;
  Shape shape;
  const void* data = nullptr;
  size_t bytes = 0;
  int device = kOnHost;
};

struct FramePacket {
  FrameMetadata metadata;
  /// Read in place. On a GPU, it must stay unchanged until the outputs are done.
  TensorView tensor;
  /// Done once the tensor is written. Null if it is written already.
  void* ready_event = nullptr;
  /// Makes `process` wait for the outputs, and bring them over.
  bool outputs_on_host = false;
};

struct StageOutput {
  std::string_view name;
  TensorView tensor;
};

/// One frame's outputs. They are valid while it lives, even after the stage. It may be dropped on any thread.
class OutputPacket {
 public:
  /// Holds nothing, like one that was moved from, and may only be assigned to.
  OutputPacket() = default;

  const FrameMetadata& metadata() const;
  /// In the model's order.
  std::span<const StageOutput> outputs() const;
  /// Throws if there is none of that name.
  const TensorView& output(std::string_view name) const;

  /// Done once the outputs are written. Null where the stage runs on the CPU, since they are written already.
  void* done_event() const;
  bool is_done() const;
  /// Blocks the calling thread until they are.
  void wait() const;

 private:
  friend class Stage;
  std::unique_ptr<stage::Slot, stage::Recycle> slot_;
};

/// A part of the work on one frame.
struct StageSpan {
  /// "inference", or one of its parts: "inference.bind", "inference.run" and "inference.get_outputs".
  const char* name = "";
  FrameMetadata metadata;
  int64_t start_ns = 0;  ///< on std::chrono::steady_clock
  double wall_seconds = 0;
  /// From the ready event to the done event, for the spans in which a GPU works.
  std::optional<double> device_seconds;
};

/// In seconds. The percentiles are right to 1%, and the others exact.
struct Percentiles {
  double min = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
  double mean = 0;
};

struct SpanSummary {
  const char* name = "";
  Percentiles wall;
  std::optional<Percentiles> device;
};

struct StageTelemetry {
  int64_t frames = 0;  ///< that are done, without those of the warm-up
  int64_t failed_frames = 0;
  std::array<SpanSummary, 4> spans;
};

struct StageCallbacks {
  /// Gets a frame's spans once it is done, within a call of the stage or its destructor. It must not throw.
  std::function<void(const StageSpan&)> on_span;
  /// Hears how far the building of an engine has come.
  std::function<void(int64_t done, int64_t total)> on_progress;
};

/// Any thread may call it; frames take turns. Every failure is an Error, and the next frame runs.
class Stage {
 public:
  static Stage from_path(const std::string& path, StageCallbacks callbacks = {});
  /// Makes the caches' folders, loads the model, which must have one input, and warms up.
  explicit Stage(const Settings& settings, StageCallbacks callbacks = {});
  Stage(Stage&&) noexcept;
  Stage& operator=(Stage&&) noexcept;
  ~Stage();

  const std::string& input_name() const;
  const std::vector<std::string>& output_names() const;
  /// The first provider in use. The session's report says why any before it was passed over.
  const std::string& provider() const;
  /// Where it runs and leaves its outputs: a GPU's number, or kOnHost.
  int device() const;
  const Shape& warmup_shape() const;
  const Session& session() const;

  /// On a GPU it returns once the work is queued.
  OutputPacket process(const FramePacket& packet);

  /// It does not wait for the frames that a GPU is still working on, and leaves them out.
  StageTelemetry telemetry();
  void reset_telemetry();

 private:
  std::unique_ptr<stage::FrameRunner> runner_;
};

}  // namespace tenspeed
