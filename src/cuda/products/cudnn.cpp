#include "cuda/products/cudnn.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/check.h"

#define CUDNN(function) TENSPEED_FIND(Library::Cudnn, function)
#define CALL_CUDNN(function, ...) expect_success(CUDNN(function)(__VA_ARGS__), #function)

namespace tenspeed::cuda {
namespace {

void expect_success(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail(ErrorCode::EPFail, "{} failed: {}", call, CUDNN(cudnnGetErrorString)(status));
}

/// A handle serves one thread at a time.
class LockedHandle {
 public:
  explicit LockedHandle(const Gpu& gpu) : current_(gpu), lock_(mutex()) {
    static auto& handles = *new std::map<int, cudnnHandle_t>();
    if (handles[gpu.number] == nullptr) CALL_CUDNN(cudnnCreate, &handles[gpu.number]);
    handle = handles[gpu.number];
  }

  cudnnHandle_t handle = nullptr;

 private:
  static std::mutex& mutex() {
    static std::mutex shared;
    return shared;
  }

  Current current_;
  std::lock_guard<std::mutex> lock_;
};

/// It keeps those alive that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    CALL_CUDNN(cudnnBackendCreateDescriptor, type, &handle);
    handle_ = {handle, CUDNN(cudnnBackendDestroyDescriptor)};
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor& refer(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others) {
    referred_.insert(referred_.end(), others.begin(), others.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, others.size(), handles_of(others).data());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                  const void* values) {
    CALL_CUDNN(cudnnBackendSetAttribute, get(), name, type, static_cast<int64_t>(count), values);
    return *this;
  }
  Descriptor& finalize() {
    CALL_CUDNN(cudnnBackendFinalize, get());
    return *this;
  }

  /// Returns how many of the values it has filled.
  template <class Values>
  size_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Values&& values) const {
    int64_t count = 0;
    CALL_CUDNN(cudnnBackendGetAttribute, get(), name, type, std::ssize(values), &count, values.data());
    return std::min<size_t>(count, values.size());
  }

  std::vector<Descriptor> read(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type, size_t most) const {
    std::vector<Descriptor> found;
    for (size_t i = 0; i < most; ++i) found.emplace_back(type).referred_.push_back(*this);
    found.erase(found.begin() + static_cast<ptrdiff_t>(read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(found))),
                found.end());
    return found;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> handles;
    for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
    return handles;
  }

  std::vector<Descriptor> referred_;
  std::shared_ptr<void> handle_;
};

std::optional<cudnnPointwiseMode_t> mode_of(const Epilogue& epilogue) {
  if (epilogue.activation == kSilu && epilogue.alpha == 1) return CUDNN_POINTWISE_SWISH_FWD;
  constexpr std::pair<int, cudnnPointwiseMode_t> kModes[] = {{kRelu, CUDNN_POINTWISE_RELU_FWD},
                                                             {kSigmoid, CUDNN_POINTWISE_SIGMOID_FWD},
                                                             {kTanh, CUDNN_POINTWISE_TANH_FWD},
                                                             {kGelu, CUDNN_POINTWISE_GELU_FWD}};
  for (const auto& [activation, mode] : kModes) {
    if (activation == epilogue.activation) return mode;
  }
  return std::nullopt;
}

bool has_epilogue(const Product& product) {
  return product.bias.present() || product.residual.present() || product.epilogue.activation != kNoActivation;
}

/// The convolution and, if asked, its epilogue.
class OperationGraph {
 public:
  OperationGraph(const Product& product, bool fuses) : product_(product) {
    const Epilogue& epilogue = product.epilogue;
    // Its ready-made engines want the residual, the bias and the activation in this order.
    std::vector<std::pair<cudnnPointwiseMode_t, Array>> steps;
    const auto add = [&](const Array& term) {
      if (fuses && term.present()) steps.emplace_back(CUDNN_POINTWISE_ADD, term);
    };
    if (epilogue.residual_last == 0) add(product.residual);
    add(product.bias.seen_as({1, product.c.shape[1], 1, 1}, {0, 1, 0, 0}));
    if (fuses && epilogue.activation != kNoActivation) steps.emplace_back(mode_of(epilogue).value(), Array());
    if (epilogue.residual_last != 0) add(product.residual);

    Descriptor value = tensor(product.c, !steps.empty());
    operations.push_back(convolution(value));
    for (size_t i = 0; i < steps.size(); ++i) {
      const Descriptor next = tensor(product.c, i + 1 < steps.size());
      operations.push_back(pointwise(steps[i].first, value, steps[i].second, next));
      value = next;
    }
  }

  std::vector<Descriptor> operations;
  /// Of the tensors in memory.
  Shape ids;
  std::vector<Place> places;

 private:
  Descriptor tensor(const Array& array, bool is_virtual = false) {
    const Shape& shape = array.shape;
    // It tells the layout from the strides, those of axes with one element included.
    const int64_t pitch = is_virtual ? shape[1] : pixel_pitch(shape, array.strides);
    const DType dtype = is_virtual ? DType::Float32 : array.dtype;
    const int64_t id = ++tensor_count_;
    if (!is_virtual) {
      ids.push_back(id);
      places.push_back(array.place);
    }
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             dtype == DType::Float32   ? CUDNN_DATA_FLOAT
             : dtype == DType::Float16 ? CUDNN_DATA_HALF
                                       : CUDNN_DATA_BFLOAT16)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, {shape[2] * shape[3] * pitch, 1, shape[3] * pitch, pitch})
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kVectorBytes})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  Descriptor convolution(const Descriptor& output) {
    const Window& window = product_.convolution->window;
    const Descriptor geometry =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.strides)
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pads_begin)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pads_end)
            .finalize();
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {tensor(product_.a)})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {tensor(product_.b)})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {output})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {geometry})
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }

  Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& input, const Array& other,
                       const Descriptor& output) {
    const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                    .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                                    .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                    .finalize();
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    if (other.present()) operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {tensor(other)});
    return operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output})
        .finalize();
  }

  const Product& product_;
  int64_t tensor_count_ = 0;
};

bool is_served(const Product& product, bool fuses) {
  if (!product.convolution || product.convolution->is_transposed || product.c.rank() != 4 || product.depth() == 0)
    return false;
  for (const Array* array : {&product.a, &product.b, &product.c, &product.residual}) {
    if (array->present() && !(array->has_vectors(1) && satisfies(Layout::ChannelsLast, array->shape, array->strides)))
      return false;
  }
  if (pixel_pitch(product.b.shape, product.b.strides) != product.b.shape[1]) return false;
  if (!fuses) return true;
  return has_epilogue(product) && (!product.bias.present() || product.bias.has_vectors(1)) &&
         (product.epilogue.activation == kNoActivation || mode_of(product.epilogue));
}

bool is_allowed(const Descriptor& configuration, bool may_use_tensor_cores, const Search& search) {
  const Descriptor engine = configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerics{};
  for (const auto note :
       std::span(numerics).first(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerics))) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ? !may_use_tensor_cores : note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)
      return false;
  }
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behaviour{};
  const auto notes =
      std::span(behaviour).first(engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behaviour));
  return search.may_compile || std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

Launch launch_of(const LockedHandle& library, const Descriptor& configuration, const OperationGraph& graph) {
  const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                              .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library.handle)
                              .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
                              .finalize();
  std::array<int64_t, 1> workspace{};
  plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, workspace);
  const auto run = [plan, ids = graph.ids, places = graph.places](const Frame& frame) {
    const CudaStream& stream = CudaStream::of(frame);
    const LockedHandle running(stream.gpu());
    SmallVector<void*, 6> pointers;
    for (const Place& place : places) pointers.push_back(place.in(frame));
    const Descriptor operands =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(), pointers.data())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, aligned_workspace(frame))
            .finalize();
    CALL_CUDNN(cudnnSetStream, running.handle, stream.for_library());
    const cudnnStatus_t status = CUDNN(cudnnBackendExecute)(running.handle, plan.get(), operands.get());
    // The handle outlives the stream.
    CUDNN(cudnnSetStream)(running.handle, nullptr);
    expect_success(status, "cudnnBackendExecute");
  };
  return {run, static_cast<size_t>(workspace[0])};
}

}  // namespace

std::vector<Candidate> cudnn_candidates(CudaDevice& device, const Product& product, bool fuses,
                                        const Search& search) try {
  constexpr size_t kMostConfigurations = 48;
  if (!is_served(product, fuses)) return {};
  const LockedHandle library(device.gpu());
  const OperationGraph graph(product, fuses);
  const Descriptor whole = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library.handle)
                               .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations)
                               .finalize();
  const std::vector<Descriptor> configurations =
      Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {whole})
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
          .finalize()
          .read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigurations);
  std::vector<Candidate> candidates;
  for (int i = search.first; i < std::ssize(configurations) && candidates.size() < search.count; ++i) {
    if (!is_allowed(configurations[i], may_use_tensor_cores(device, product.a.dtype), search)) continue;
    Launch launch;
    try {
      launch = launch_of(library, configurations[i], graph);
    } catch (const Error&) {
      continue;  // A suggestion need not be supported.
    }
    if (launch.workspace_bytes > device.options().workspace_limit) continue;
    launch.workspace_bytes = with_room_to_align(launch.workspace_bytes);
    launch.can_be_replayed = !product.moves();
    if (!fuses && has_epilogue(product)) launch = in_sequence({launch, epilogue_launch(device, product)});
    candidates.push_back({i, std::move(launch)});
  }
  return candidates;
} catch (const Error&) {
  return {};  // That is how it says that it lacks a pattern.
}

}  // namespace tenspeed::cuda
