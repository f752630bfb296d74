#pragma once

// The field numbers of onnx.proto, a namespace for each message. Fields that mean nothing to inference are left out.

#include <bit>
#include <cstdint>

static_assert(std::endian::native == std::endian::little, "tensors are used as they lie in the file");

namespace tenspeed::onnx {

// clang-format off
namespace model_field {
enum : uint32_t { kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kDomain = 4, kVersion = 5, kDoc = 6,
                  kGraph = 7, kOpset = 8, kMetadata = 14, kFunction = 25 };
}
namespace opset_field {
enum : uint32_t { kDomain = 1, kVersion = 2 };
}
namespace entry_field {
enum : uint32_t { kKey = 1, kValue = 2 };
}
namespace graph_field {
enum : uint32_t { kNode = 1, kName = 2, kInitializer = 5, kDoc = 10, kInput = 11, kOutput = 12,
                  kSparseInitializer = 15 };
}
namespace function_field {
enum : uint32_t { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10, kDefault = 11,
                  kOverload = 13 };
}
namespace node_field {
enum : uint32_t { kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
}
namespace attribute_field {
enum : uint32_t { kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
                  kStrings = 9, kTensors = 10, kGraphs = 11, kType = 14, kTypes = 15, kKind = 20, kReference = 21,
                  kSparseTensor = 22, kSparseTensors = 23 };
}
namespace tensor_field {
enum : uint32_t { kDims = 1, kElementType = 2, kSegment = 3, kFloats = 4, kInt32s = 5, kStrings = 6, kInt64s = 7,
                  kName = 8, kRaw = 9, kDoubles = 10, kUInt64s = 11, kExternal = 13, kLocation = 14 };
}
namespace sparse_field {
enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
}
namespace value_info_field {
enum : uint32_t { kName = 1, kType = 2 };
}
namespace type_field {
enum : uint32_t { kTensor = 1, kSequence = 4, kMap = 5, kDenotation = 6, kOpaque = 7, kSparseTensor = 8,
                  kOptional = 9 };
}
namespace tensor_type_field {
enum : uint32_t { kElementType = 1, kShape = 2 };
}
namespace container_type_field {  // of a sequence and of an optional
enum : uint32_t { kElement = 1 };
}
namespace map_type_field {
enum : uint32_t { kKey = 1, kValue = 2 };
}
namespace shape_field {
enum : uint32_t { kDim = 1 };
}
namespace dim_field {
enum : uint32_t { kSize = 1, kName = 2, kDenotation = 3 };
}

enum class AttributeKind : int64_t { Undefined, Float, Int, String, Tensor, Graph, Floats, Ints, Strings, Tensors,
                                     Graphs, SparseTensor, SparseTensors, Type, Types };
// clang-format on

/// The value of a tensor's kLocation.
constexpr int64_t kExternalLocation = 1;

constexpr int64_t kFirstIrWithOpsets = 3;
/// From this IR version on, an initializer need not be a graph input, and one that is can be overridden.
constexpr int64_t kFirstIrWithDefaults = 4;
constexpr int64_t kFirstIrWithFunctions = 8;
constexpr int64_t kNewestKnownIr = 14;

}  // namespace tenspeed::onnx
