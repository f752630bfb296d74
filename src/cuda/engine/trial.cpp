#include "cuda/engine/trial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "cuda/graph_replay.h"
#include "cuda/products/tiles.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

/// A graph of this many runs hides the time of its own launch.
constexpr size_t kRunsInGraph = 4;
constexpr int kRounds = 2;

/// The offsets of the lowest and the highest element.
std::pair<int64_t, int64_t> reach_of(const Array& array) {
  std::pair<int64_t, int64_t> reach;
  for (size_t axis = 0; axis < array.rank() && array.size() > 0; ++axis) {
    (array.strides[axis] < 0 ? reach.first : reach.second) += (array.shape[axis] - 1) * array.strides[axis];
  }
  return reach;
}

/// Some roundings of a result near 1.
float tolerance_for(const CudaDevice& device, DType dtype) {
  if (dtype == DType::BFloat16) return 4e-2F;
  return may_use_tensor_cores(device, dtype) ? 5e-3F : 1e-4F;
}

}  // namespace

Trial::Trial(CudaDevice& device, const Product& product)
    : device_(device), product_(product), stream_(device), inputs_(fused::kResidualInput + 2), expected_(product.c) {
  for (const Array* array : {&product.a, &product.b, &product.bias, &product.residual}) {
    if (!array->present()) continue;
    inputs_[array->place.index] = allocate(*array);
    fill(*array, array == &product.b ? 1 / std::sqrt(static_cast<float>(product.depth() + 1)) : 1);
  }
  expected_.place = {Place::Kind::Input, inputs_.size() - 1};
  output_ = inputs_.back() = allocate(expected_);
  const Launch exact = exact_launch(device, product);
  exact.run(frame_for(exact));
  output_ = allocate(product.c);
  stream_.synchronize();
}

void* Trial::allocate(const Array& array) {
  const auto [lowest, highest] = reach_of(array);
  const auto size = static_cast<int64_t>(size_of(array.dtype));
  const int64_t before = round_up(-lowest * size, kVectorBytes);
  return static_cast<std::byte*>(blocks_.emplace_back(stream_.allocate(before + (highest + 1) * size)).get()) + before;
}

void Trial::fill(const Array& array, float amplitude) {
  const auto [lowest, highest] = reach_of(array);
  const Array whole = array.shifted(lowest).seen_as({highest - lowest + 1}, {1});
  const Launch launch = Map(device_, whole.shape)
                            .result(whole)
                            .position(0)
                            .epilogue({.scale = amplitude})
                            .launch(
                                "unsigned hash = static_cast<unsigned>(i1) * 2654435761U;\n"
                                "hash = (hash ^ hash >> 15) * 2246822519U;\n"
                                "y = (static_cast<float>(hash >> 16) / 32768 - 1) * a.epilogue.scale;");
  launch.run(frame_for(launch));
}

Frame Trial::frame_for(const Launch& launch) {
  if (launch.workspace_bytes > workspace_bytes_) {
    workspace_ = stream_.allocate(launch.workspace_bytes);
    workspace_bytes_ = launch.workspace_bytes;
  }
  return {inputs_.data(), &output_, workspace_.get(), &stream_};
}

std::optional<double> Trial::seconds(const Launch& launch) try {
  const Frame frame = frame_for(launch);
  std::vector<DeviceCall> calls{{&launch.run, frame}};
  while (calls.size() < kRunsInGraph) calls.push_back({&launch.run, frame, {}, {calls.size() - 1}});
  // A library may set itself up in its first call, which cannot be captured.
  launch.run(frame);
  const std::unique_ptr<Replay> graph = record_graph(stream_, calls);
  if (!graph) return std::nullopt;
  const Current current(device_.gpu());
  const OwnedEvent start = create_event(device_.gpu(), true);
  const OwnedEvent end = create_event(device_.gpu(), true);
  float least = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    CALL_DRIVER(cuEventRecord, start.get(), stream_.handle());
    graph->run(calls);
    CALL_DRIVER(cuEventRecord, end.get(), stream_.handle());
    stream_.synchronize();
    float milliseconds = 0;
    CALL_DRIVER(cuEventElapsedTime, &milliseconds, start.get(), end.get());
    least = std::min(least, milliseconds);
  }
  return least / 1e3 / kRunsInGraph;
} catch (const Error&) {
  return std::nullopt;
}

bool Trial::is_right(const Launch& launch) {
  const Epilogue& epilogue = product_.epilogue;
  const float tolerance = tolerance_for(device_, product_.a.dtype) * std::max(std::abs(epilogue.scale), 1.0F);
  const Launch compare = Map(device_, product_.c.shape, device_.add_site("a trial"))
                             .value(product_.c)
                             .value(expected_)
                             .epilogue({.scale = tolerance})
                             .launch(
                                 "if (!(x0 == x1 || fabsf(x0 - x1) <= a.epilogue.scale * (1 + fabsf(x1))))\n"
                                 "report(a.sink, Fault::kIndex, 0, 0);");
  fill(product_.c, NAN);
  launch.run(frame_for(launch));
  compare.run(frame_for(compare));
  try {
    stream_.synchronize();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    return false;
  }
  return true;
}

}  // namespace tenspeed::cuda
