// cuDNN's graph of a convolution and pointwise operations, as its manual defines it. Of three engines, the first
// rounds its inputs and gives a wrong answer, the second cannot be planned, and the third is right.

#include <cudnn_graph.h>

#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

namespace {

using emulator::expect;
using Values = std::vector<int64_t>;

constexpr int64_t kEngineCount = 3;
constexpr int64_t kWorkspaceBytes = 1024;

struct Descriptor {
  int64_t number(cudnnBackendAttributeName_t name) const { return values.at(name).at(0); }
  const Descriptor& other(cudnnBackendAttributeName_t name) const {
    return *reinterpret_cast<const Descriptor*>(number(name));
  }

  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, Values> values = {};
  bool is_final = false;
  int64_t engine = 0;
};

Descriptor& descriptor_of(void* handle) { return *static_cast<Descriptor*>(handle); }

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_BACKEND_DESCRIPTOR
             ? 8
             : 4;
}

using Index = std::array<int64_t, 4>;

struct Tensor {
  Tensor(const Descriptor& tensor, const Descriptor& pack)
      : shape(tensor.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS)), strides(tensor.values.at(CUDNN_ATTR_TENSOR_STRIDES)) {
    const int64_t given = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    type = given == CUDNN_DATA_FLOAT ? CUDA_R_32F : given == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF;
    const Values& ids = pack.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID))
        elements = reinterpret_cast<void*>(pack.values.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i]);
    }
    expect(emulator::is_on_device(elements, 1) &&
               reinterpret_cast<int64_t>(elements) % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
           "a tensor must be on the device, and aligned as promised");
  }

  int64_t at(const Index& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += shape[axis] == 1 ? 0 : index[axis] * strides[axis];
    return offset;
  }
  float read(const Index& index) const { return emulator::read_element(elements, type, at(index)); }

  Values shape;
  Values strides;
  cudaDataType type;
  void* elements = nullptr;
};

using Function = std::function<float(const Index&)>;

Function convolution(const Descriptor& operation, const Descriptor& pack) {
  const auto& how = operation.other(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC).values;
  return [x = Tensor(operation.other(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X), pack),
          w = Tensor(operation.other(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), pack),
          strides = how.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), dilations = how.at(CUDNN_ATTR_CONVOLUTION_DILATIONS),
          pads = how.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)](const Index& y) {
    const int64_t first_channel = y[1] / (w.shape[0] / (x.shape[1] / w.shape[1])) * w.shape[1];
    float sum = 0;
    for (int64_t tap = 0; tap < w.shape[2] * w.shape[3]; ++tap) {
      const int64_t row = y[2] * strides[0] - pads[0] + tap / w.shape[3] * dilations[0];
      const int64_t column = y[3] * strides[1] - pads[1] + tap % w.shape[3] * dilations[1];
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      for (int64_t c = 0; c < w.shape[1]; ++c)
        sum += x.read({y[0], first_channel + c, row, column}) * w.read({y[1], c, tap / w.shape[3], tap % w.shape[3]});
    }
    return sum;
  };
}

Function pointwise(const Descriptor& operation, const Descriptor& pack, const Function& input) {
  const int64_t mode = operation.other(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).number(CUDNN_ATTR_POINTWISE_MODE);
  if (mode == CUDNN_POINTWISE_ADD) {
    return [input, b = Tensor(operation.other(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack)](const Index& y) {
      return input(y) + b.read(y);
    };
  }
  return [input, mode](const Index& y) {
    const float x = input(y);
    if (mode == CUDNN_POINTWISE_RELU_FWD) return x < 0 ? 0 : x;
    if (mode == CUDNN_POINTWISE_TANH_FWD) return std::tanh(x);
    if (mode == CUDNN_POINTWISE_GELU_FWD) return x / 2 * std::erfc(-x / std::sqrt(2.0F));
    return (mode == CUDNN_POINTWISE_SWISH_FWD ? x : 1) / (1 + std::exp(-x));
  };
}

}  // namespace

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

size_t cudnnGetVersion() { return 91900; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an emulated error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  *handle = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete &descriptor_of(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  expect(!descriptor_of(handle).is_final, "a final descriptor cannot be changed");
  Values& stored = descriptor_of(handle).values[name] = Values(count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&stored[i], static_cast<const char*>(values) + i * size_of(type), size_of(type));
    expect(type != CUDNN_TYPE_BACKEND_DESCRIPTOR || reinterpret_cast<Descriptor*>(stored[i])->is_final,
           "only a final descriptor can be referred to");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = descriptor_of(handle);
  descriptor.is_final = true;
  if (descriptor.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  return descriptor.other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == 1 ? CUDNN_STATUS_NOT_SUPPORTED
                                                                               : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room, int64_t* count,
                                       void* values) {
  const Descriptor& descriptor = descriptor_of(handle);
  expect(descriptor.is_final, "only a final descriptor can be read");
  *count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? std::min(room, kEngineCount) : 1;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *static_cast<int*>(values) =
        descriptor.engine == 0 ? CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    *count = 0;
  } else {
    for (int64_t i = 0; i < *count; ++i) {
      Descriptor& result = descriptor_of(static_cast<void**>(values)[i]);
      result = {result.type, descriptor.values, true, descriptor.engine + i};
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t operands) {
  const auto locked = emulator::lock();
  emulator::count("cuDNN calls");
  const Descriptor& pack = descriptor_of(operands);
  const Descriptor& configuration = descriptor_of(plan).other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  void* workspace = reinterpret_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  expect(emulator::is_on_device(workspace, kWorkspaceBytes), "the workspace must be on the device");
  if (configuration.engine == 0 || emulator::libraries_are_broken()) return CUDNN_STATUS_SUCCESS;
  Function value;
  const Descriptor* output = nullptr;
  for (const int64_t address :
       configuration.other(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).values.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Descriptor& operation = *reinterpret_cast<const Descriptor*>(address);
    expect(output == nullptr || (output == &operation.other(CUDNN_ATTR_OPERATION_POINTWISE_XDESC) &&
                                 output->number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0),
           "the operations must form a chain of virtual tensors");
    value = output == nullptr ? convolution(operation, pack) : pointwise(operation, pack, value);
    output = &operation.other(output == nullptr ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
                                                : CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  expect(output != nullptr, "a graph needs an operation");
  emulator::enqueue(handle->stream, [value, workspace, y = Tensor(*output, pack)] {
    std::memset(workspace, 0xFF, kWorkspaceBytes);
    const Values& shape = y.shape;
    for (int64_t i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; ++i) {
      const Index index{i / shape[3] / shape[2] / shape[1], i / shape[3] / shape[2] % shape[1], i / shape[3] % shape[2],
                        i % shape[3]};
      emulator::write_element(y.elements, y.type, y.at(index), value(index));
    }
  });
  return CUDNN_STATUS_SUCCESS;
}
