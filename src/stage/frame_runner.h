#pragma once

#include <mutex>
#include <optional>

#include "stage/frame_input.h"
#include "stage/output_shapes.h"
#include "stage/span_log.h"

namespace tenspeed::stage {

/// The stage behind its C++ and C faces.
class FrameRunner {
 public:
  FrameRunner(const Settings& settings, StageCallbacks callbacks);
  ~FrameRunner();

  const Session& session() const { return session_; }
  const FrameInput& input() const { return input_; }
  const std::vector<std::string>& output_names() const { return slots_->output_names(); }
  int device() const { return device_; }
  SpanLog& spans() { return spans_; }

  SlotPtr process(const FramePacket& packet);

 private:
  void warm_up(int runs);
  SlotPtr run_frame(const FramePacket& packet, FrameTimes& times);
  void renew_events(Slot& slot);
  void set_events(const FramePacket& packet, const Slot& slot);
  void run_bound(const Feed& feed, Slot& slot);
  /// Returns whether it showed anything new about the outputs' shapes.
  bool run_unbound(const Feed& feed, Slot& slot);

  Session session_;
  FrameInput input_;
  int device_;
  std::shared_ptr<SlotPool> slots_;
  SpanLog spans_;

  // One frame at a time uses these, so the session needs only one stream, on which the frames are in order.
  std::mutex turn_;
  RunOptions run_options_;
  OutputShapes output_shapes_;
  std::vector<std::shared_ptr<FrameEvents>> spare_events_;
  std::optional<gpu::Stream> waiting_stream_;
};

}  // namespace tenspeed::stage
