#include "cuda/graph_replay.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::cuda {
namespace {

struct RecordedKernel {
  CUgraphNode node;
  CUfunction function;
};

struct RecordedCall {
  std::vector<void*> pointers;
  std::vector<RecordedKernel> kernels;
  bool uses_library = false;
};

void run_through(Recorder& recorder, CudaStream& stream, const DeviceCall& call) {
  stream.recorder = &recorder;
  try {
    (*call.run)(call.frame);
  } catch (...) {
    stream.recorder = nullptr;
    throw;
  }
  stream.recorder = nullptr;
}

/// On a stream of its own, since the caller's may be the default one, or have other users.
class Capture final : Recorder {
 public:
  explicit Capture(CudaStream& stream) : stream_(stream), capturing_(create_stream(stream.gpu())) {
    CALL_DRIVER(cuStreamBeginCapture, capturing_.get(), CU_STREAM_CAPTURE_MODE_RELAXED);
  }
  ~Capture() override {
    if (capturing_) end();
  }

  RecordedCall add(const DeviceCall& call) {
    std::vector<CUgraphNode> before;
    for (const size_t earlier : call.after) before.insert(before.end(), ends_[earlier].begin(), ends_[earlier].end());
    std::ranges::sort(before);
    before.erase(std::unique(before.begin(), before.end()), before.end());
    CALL_DRIVER(cuStreamUpdateCaptureDependencies, capturing_.get(), before.data(), nullptr, before.size(),
                CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    call_ = {{call.pointers.begin(), call.pointers.end()}};
    run_through(*this, stream_, call);
    ends_.push_back(latest_nodes());
    return std::move(call_);
  }

  /// Null if the capture has failed.
  std::shared_ptr<CUgraph_st> end() {
    // The driver wants every branch joined before the end.
    std::vector<CUgraphNode> all;
    for (const std::vector<CUgraphNode>& nodes : ends_) all.insert(all.end(), nodes.begin(), nodes.end());
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    DRIVER(cuStreamUpdateCaptureDependencies)
    (capturing_.get(), all.data(), nullptr, all.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    CUgraph graph = nullptr;
    DRIVER(cuStreamEndCapture)(capturing_.get(), &graph);
    capturing_.reset();
    return graph != nullptr ? own(stream_.gpu(), graph, DRIVER(cuGraphDestroy)) : nullptr;
  }

 private:
  std::vector<CUgraphNode> latest_nodes() const {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    size_t count = 0;
    CALL_DRIVER(cuStreamGetCaptureInfo, capturing_.get(), &status, nullptr, nullptr, &nodes, &edges, &count);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) fail(ErrorCode::EPFail, "the capture has ended early");
    return {nodes, nodes + count};
  }

  void launch(const CUDA_KERNEL_NODE_PARAMS& kernel) override {
    launch_on(capturing_.get(), kernel);
    call_.kernels.push_back({latest_nodes().at(0), kernel.func});
  }

  CUstream stream_for_library() override {
    call_.uses_library = true;
    return capturing_.get();
  }

  CudaStream& stream_;
  OwnedStream capturing_;
  RecordedCall call_;
  std::vector<std::vector<CUgraphNode>> ends_;  // of each call
};

class GraphReplay final : public Replay, Recorder {
 public:
  GraphReplay(CudaStream& stream, std::span<const DeviceCall> calls) : stream_(stream) {
    Capture capture(stream);
    for (const DeviceCall& call : calls) calls_.push_back(capture.add(call));
    graph_ = capture.end();
    if (!graph_) fail(ErrorCode::EPFail, "the capture has failed");
    CUgraphExec executable = nullptr;
    CALL_DRIVER(cuGraphInstantiate, &executable, graph_.get(), 0);
    executable_ = own(stream.gpu(), executable, DRIVER(cuGraphExecDestroy));
  }

  bool run(std::span<const DeviceCall> calls) override {
    const Current current(stream_.gpu());
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!std::ranges::equal(calls[i].pointers, calls_[i].pointers) && !update(calls_[i], calls[i])) return false;
    }
    CALL_DRIVER(cuGraphLaunch, executable_.get(), stream_.handle());
    return true;
  }

 private:
  bool update(RecordedCall& recorded, const DeviceCall& call) {
    if (recorded.uses_library) return false;
    to_update_ = recorded.kernels;
    is_same_work_ = true;
    run_through(*this, stream_, call);
    std::ranges::copy(call.pointers, recorded.pointers.begin());
    return is_same_work_ && to_update_.empty();
  }

  void launch(const CUDA_KERNEL_NODE_PARAMS& kernel) override {
    is_same_work_ =
        is_same_work_ && !to_update_.empty() && to_update_[0].function == kernel.func &&
        DRIVER(cuGraphExecKernelNodeSetParams)(executable_.get(), to_update_[0].node, &kernel) == CUDA_SUCCESS;
    if (is_same_work_) to_update_ = to_update_.subspan(1);
  }

  CUstream stream_for_library() override { fail(ErrorCode::EPFail, "a replayed call has changed its kernels"); }

  CudaStream& stream_;
  std::vector<RecordedCall> calls_;
  std::shared_ptr<CUgraph_st> graph_;  // holds the nodes
  std::shared_ptr<CUgraphExec_st> executable_;
  std::span<const RecordedKernel> to_update_;
  bool is_same_work_ = true;
};

}  // namespace

std::unique_ptr<Replay> record_graph(CudaStream& stream, std::span<const DeviceCall> calls) try {
  const Current current(stream.gpu());
  return std::make_unique<GraphReplay>(stream, calls);
} catch (const Error&) {
  return nullptr;  // The calls then run one by one, which also brings out any fault of their own.
}

}  // namespace tenspeed::cuda
