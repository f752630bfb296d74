// Streams, events, launches and graphs.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "emulator.h"

using Work = std::function<void()>;

struct CUgraphNode_st {
  Work work;
  std::vector<CUgraphNode> before;
  CUfunction function = nullptr;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  std::vector<Work> work;
  std::map<CUgraphNode, size_t> positions;
};

/// It is never freed, since events and queued work may refer to it.
struct CUstream_st {
  int device;
  std::deque<Work> waiting = {};
  size_t done = 0;
  bool is_destroyed = false;
  CUgraph capture = nullptr;
  std::vector<CUgraphNode> ends = {};
};

struct CUevent_st {
  int device;
  bool keeps_time;
  CUstream stream = nullptr;
  size_t position = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time = nullptr;
  int queries = 0;
};

struct CUfunc_st {
  int device;
  void (*run)(const void*);
  size_t argument_bytes;
  int most_threads;
  size_t most_shared_bytes = size_t{48} << 10;
};

namespace emulator {
namespace {

std::deque<CUstream_st>& streams = *new std::deque<CUstream_st>{{0}, {1}};

CUstream_st& resolve(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return streams[current_device()];
  expect(!stream->is_destroyed, "a stream is used after its end");
  return *stream;
}

size_t end_of(const CUstream_st& stream) { return stream.done + stream.waiting.size(); }

void run_until(CUstream_st& stream, size_t position) {
  if (stream.done >= position) return;
  const DeviceAccess access;
  while (stream.done < position) {
    stream.waiting.front()();
    stream.waiting.pop_front();
    ++stream.done;
  }
}

Work work_of(const CUDA_KERNEL_NODE_PARAMS& kernel) {
  const CUfunc_st& function = *kernel.func;
  expect(function.device == current_device(), "a kernel must be of the current context");
  expect(kernel.gridDimX > 0 && static_cast<int>(kernel.blockDimX) <= function.most_threads, "a launch has a bad size");
  expect(kernel.sharedMemBytes <= function.most_shared_bytes, "a kernel has not been allowed that much shared memory");
  const auto* first = static_cast<const char*>(kernel.kernelParams[0]);
  return [kernel, arguments = std::vector(first, first + function.argument_bytes)] {
    run_grid(kernel.func->run, arguments.data(), kernel.gridDimX, static_cast<int>(kernel.blockDimX),
             kernel.sharedMemBytes);
  };
}

}  // namespace

void enqueue(CUstream given, Work work) {
  const auto locked = lock();
  CUstream_st& stream = resolve(given);
  expect(stream.device == current_device(), "a stream must be of the current context");
  if (stream.capture == nullptr) return stream.waiting.push_back(std::move(work));
  stream.capture->nodes.push_back({std::move(work), stream.ends});
  stream.ends = {&stream.capture->nodes.back()};
}

void finish_all() {
  const auto locked = lock();
  count("device synchronisations");
  for (CUstream_st& stream : streams) run_until(stream, end_of(stream));
}

}  // namespace emulator

using namespace emulator;

CUresult cuCtxSynchronize() {
  finish_all();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const auto locked = lock();
  expect(flags == CU_STREAM_NON_BLOCKING, "only streams that do not wait for the default one are emulated");
  streams.push_back({current_device()});
  *stream = &streams.back();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const auto locked = lock();
  resolve(stream).is_destroyed = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  const auto locked = lock();
  return cuDevicePrimaryCtxRetain(context, resolve(stream).device);
}

CUresult cuStreamSynchronize(CUstream stream) {
  const auto locked = lock();
  expect(resolve(stream).capture == nullptr, "a stream cannot be waited for while it captures");
  count("host waits");
  run_until(resolve(stream), end_of(resolve(stream)));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto locked = lock();
  if (event->stream != nullptr)
    enqueue(stream, [other = event->stream, position = event->position] { run_until(*other, position); });
  return CUDA_SUCCESS;
}

/// The tests use it to delay a stream, which is as late here as it can be anyway.
CUresult cuLaunchHostFunc(CUstream /*stream*/, CUhostFn /*function*/, void* /*data*/) { return CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  *event = new CUevent_st{current_device(), (flags & CU_EVENT_DISABLE_TIMING) == 0};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto locked = lock();
  if (event->device != resolve(stream).device) return CUDA_ERROR_INVALID_HANDLE;
  event->time = std::make_shared<std::chrono::steady_clock::time_point>();
  enqueue(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); });
  event->stream = &resolve(stream);
  event->position = end_of(*event->stream);
  event->queries = 0;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  const auto locked = lock();
  count("host waits");
  if (event->stream != nullptr) run_until(*event->stream, event->position);
  return CUDA_SUCCESS;
}

/// Who keeps asking gets there in the end.
CUresult cuEventQuery(CUevent event) {
  const auto locked = lock();
  if (event->stream == nullptr) return CUDA_SUCCESS;
  if (++event->queries > 2) run_until(*event->stream, event->position);
  return event->stream->done >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const auto locked = lock();
  for (const CUevent_st* event : {start, end}) {
    if (!event->keeps_time || event->stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    if (event->stream->done < event->position) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}

/// The image is a size, and a shared library of that size.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto locked = lock();
  size_t bytes = 0;
  std::memcpy(&bytes, image, sizeof bytes);
  char path[] = "/tmp/emulated-kernel-XXXXXX";
  const int file = mkstemp(path);
  expect(write(file, static_cast<const char*>(image) + sizeof bytes, bytes) == static_cast<ssize_t>(bytes),
         "a kernel cannot be written");
  close(file);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  unlink(path);
  if (library == nullptr) expect(false, dlerror());
  *static_cast<Machine**>(dlsym(library, "machine")) = &machine();
  *module = reinterpret_cast<CUmodule>(new CUfunc_st{
      current_device(), reinterpret_cast<void (*)(const void*)>(dlsym(library, "run")),
      *static_cast<size_t*>(dlsym(library, "kArgumentBytes")), *static_cast<int*>(dlsym(library, "kMostThreads"))});
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  *function = reinterpret_cast<CUfunction>(module);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute /*attribute*/, int value) {
  function->most_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads,
                        unsigned /*block_y*/, unsigned /*block_z*/, unsigned shared_bytes, CUstream stream,
                        void** parameters, void** /*extra*/) {
  const auto locked = lock();
  enqueue(stream, work_of({function, blocks, 1, 1, threads, 1, 1, shared_bytes, parameters}));
  if (resolve(stream).capture != nullptr) resolve(stream).ends[0]->function = function;
  count("launches");
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  expect(stream != nullptr && stream != CU_STREAM_LEGACY, "the default stream cannot capture");
  stream->capture = new CUgraph_st();
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData* /*edges*/,
                                           size_t count, unsigned flags) {
  expect(stream->capture != nullptr && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES,
         "only a capture has dependencies to set");
  stream->ends.assign(nodes, nodes + count);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* /*graph*/,
                                const CUgraphNode** nodes, const CUgraphEdgeData** /*edges*/, size_t* count) {
  *status = stream->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  *nodes = stream->ends.data();
  *count = stream->ends.size();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = stream->capture;
  stream->capture = nullptr;
  stream->ends.clear();
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

/// Of the nodes that may run, the latest always goes first.
CUresult cuGraphInstantiate(CUgraphExec* result, CUgraph graph, unsigned long long /*flags*/) {
  auto* executable = *result = new CUgraphExec_st();
  const auto has_run = [&](CUgraphNode node) { return executable->positions.contains(node); };
  while (executable->work.size() < graph->nodes.size()) {
    const auto next = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(), [&](CUgraphNode_st& node) {
      return !has_run(&node) && std::ranges::all_of(node.before, has_run);
    });
    if (next != graph->nodes.rend() - 1 - static_cast<ptrdiff_t>(executable->work.size())) count("reordered nodes");
    executable->positions[&*next] = executable->work.size();
    executable->work.push_back(next->work);
  }
  count("graphs");
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* kernel) {
  expect(node->function != nullptr, "only a kernel's node has such parameters");
  executable->work[executable->positions.at(node)] = work_of(*kernel);
  count("graph updates");
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  enqueue(stream, [all = executable->work] {
    for (const Work& work : all) work();
  });
  count("graph launches");
  return CUDA_SUCCESS;
}
