#pragma once

// The tables of an .ort file: a namespace for the field numbers of each. Fields that mean nothing here are left out.

#include <flatbuffers/flatbuffers.h>

#include <cstdint>
#include <string_view>

namespace tenspeed::ort {

constexpr const char* kIdentifier = "ORTM";

// clang-format off
namespace file_field { enum { kVersion = 0, kModel = 1 }; }
namespace model_field {
enum { kIrVersion = 0, kOpsets = 1, kProducerName = 2, kProducerVersion = 3, kDomain = 4, kVersion = 5, kDoc = 6,
       kGraph = 7, kGraphDoc = 8, kMetadata = 9 };
}
namespace opset_field { enum { kDomain = 0, kVersion = 1 }; }
namespace entry_field { enum { kKey = 0, kValue = 1 }; }
namespace graph_field {
enum { kInitializers = 0, kValues = 1, kNodes = 2, kNodeCount = 3, kInputs = 5, kOutputs = 6, kSparseInitializers = 7 };
}
namespace node_field {
enum { kName = 0, kDomain = 2, kOpset = 3, kIndex = 4, kType = 5, kInputs = 8, kOutputs = 9, kAttributes = 10,
       kInputCounts = 11, kCaptures = 12 };
}
namespace attribute_field {
enum { kName = 0, kKind = 2, kFloat = 3, kInt = 4, kString = 5, kTensor = 6, kGraph = 7, kFloats = 8, kInts = 9,
       kStrings = 10 };
}
namespace tensor_field { enum { kName = 0, kDims = 2, kElementType = 3, kRaw = 4, kStrings = 5 }; }
namespace sparse_field { enum { kValues = 0, kIndices = 1, kDims = 2 }; }
namespace value_field { enum { kName = 0, kType = 2 }; }
namespace type_field { enum { kKind = 1, kDetails = 2 }; }
namespace tensor_type_field { enum { kElementType = 0, kShape = 1 }; }
namespace sequence_type_field { enum { kElement = 0 }; }
namespace map_type_field { enum { kKey = 0, kValue = 1 }; }
namespace shape_field { enum { kDims = 0 }; }
namespace dim_field { enum { kExtent = 0, kDenotation = 1 }; }
namespace extent_field { enum { kKind = 0, kSize = 1, kName = 2 }; }
// clang-format on

enum TypeKind : uint8_t { kTensorType = 1, kSequenceType, kMapType };
enum ExtentKind : uint8_t { kSizedExtent = 1, kNamedExtent };

using Table = flatbuffers::Table;
template <class T>
using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

/// Where a table's index has the field.
inline flatbuffers::voffset_t place(int field) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
}

/// Null if the field is absent.
template <class T>
const T* find(const Table& table, int field) {
  return table.GetPointer<const T*>(place(field));
}

template <class T>
T number(const Table& table, int field) {
  return table.GetField<T>(place(field), T{});
}

/// Checks every field that is listed above, and returns the root. Throws InvalidProtobuf.
const Table& verified_root(std::string_view bytes);

}  // namespace tenspeed::ort
