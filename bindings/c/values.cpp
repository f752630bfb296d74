#include <algorithm>
#include <cstring>
#include <numeric>

#include "objects.h"
#include "tenspeed/gpu.h"

namespace tenspeed::c {
namespace {

/// The API packs such elements, where a tensor gives each a byte.
DType require_whole_bytes(DType dtype) {
  if (dtype != DType::String && bit_width(dtype) < 8) {
    fail(ErrorCode::NotImplemented, "the C API takes and gives elements of 8 bits or more, got {}", dtype);
  }
  return dtype;
}

/// With no elements yet.
Tensor describe(const int64_t* sizes, size_t rank, ONNXTensorElementDataType type) {
  require(to_dtype(type) != DType::Undefined, "a tensor needs an element type");
  return Tensor::borrow(require_whole_bytes(to_dtype(type)),
                        Shape(array(sizes, rank).begin(), array(sizes, rank).end()), nullptr);
}

Tensor on_memory(const Tensor& like, void* data, size_t bytes, OrtAllocator* deleter) {
  require(like.dtype() != DType::String, "a tensor of strings cannot lie in the caller's memory");
  require(bytes >= like.byte_size() && (data != nullptr || like.size() == 0), "{} needs {} bytes, got {}", like,
          like.byte_size(), data != nullptr ? bytes : 0);
  std::shared_ptr<void> owner;
  if (deleter != nullptr) owner.reset(data, [deleter](void* block) { deleter->Free(deleter, block); });
  return Tensor::borrow(like.dtype(), like.shape(), data, std::move(owner));
}

OrtValue allocated(const Tensor& like, OrtAllocator& allocator) {
  if (is_default(allocator) || like.dtype() == DType::String) return {Tensor(like.dtype(), like.shape())};
  const int device = device_of(not_null(allocator.Info(&allocator)));
  return {on_memory(like, allocate_with(allocator, like.byte_size()), like.byte_size(), &allocator), device};
}

void* elements_of(const OrtValue& value) {
  require_whole_bytes(value.value.tensor().dtype());
  return const_cast<void*>(value.value.tensor().raw());
}

void* element_at(const OrtValue& value, std::span<const int64_t> position) {
  const Tensor& tensor = value.value.tensor();
  require(tensor.dtype() != DType::String && position.size() == tensor.shape().size(),
          "expected a tensor of numbers with {} axes, got {}", position.size(), tensor);
  size_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const int64_t size = tensor.shape()[axis];
    require(position[axis] >= 0 && position[axis] < size, "index {} is outside axis {} of {}", position[axis], axis,
            tensor);
    offset = offset * size + position[axis];
  }
  return static_cast<std::byte*>(elements_of(value)) + offset * size_of(tensor.dtype());
}

void copy_element(const Tensor& source, size_t from, Tensor& target, size_t to) {
  const size_t width = size_of(source.dtype());
  if (source.dtype() == DType::String) {
    target.data<std::string>()[to] = source.data<std::string>()[from];
  } else {
    std::memcpy(static_cast<char*>(target.raw()) + to * width, static_cast<const char*>(source.raw()) + from * width,
                width);
  }
}

void copy_tensor(const OrtValue& from, OrtValue& to) {
  const Tensor& source = from.value.tensor();
  Tensor& target = to.value.tensor();
  require(source.dtype() == target.dtype() && source.size() == target.size(), "{} cannot be copied to {}", source,
          target);
  if (source.dtype() == DType::String) {
    std::ranges::copy(source.span<std::string>(), target.data<std::string>());
  } else {
    gpu::copy(target.raw(), to.device, source.raw(), from.device, source.byte_size());
  }
}

void add_tensors(OrtApi& api) {
  using Type = ONNXTensorElementDataType;
  set(api.CreateTensorAsOrtValue,
      [](OrtAllocator& allocator, const int64_t* sizes, size_t rank, Type type, OrtValue*& out) {
        out = new OrtValue(allocated(describe(sizes, rank, type), allocator));
      });
  set(api.CreateTensorWithDataAsOrtValue, [](const OrtMemoryInfo& memory, void* data, size_t bytes,
                                             const int64_t* sizes, size_t rank, Type type, OrtValue*& out) {
    out = new OrtValue{on_memory(describe(sizes, rank, type), data, bytes, nullptr), device_of(memory)};
  });
  set(api.CreateTensorWithDataAndDeleterAsOrtValue, [](OrtAllocator& deleter, void* data, size_t bytes,
                                                       const int64_t* sizes, size_t rank, Type type, OrtValue*& out) {
    const int device = device_of(not_null(deleter.Info(&deleter)));
    out = new OrtValue{on_memory(describe(sizes, rank, type), data, bytes, &deleter), device};
  });
  set(api.GetTensorMutableData, [](OrtValue& value, void*& out) { out = elements_of(value); });
  set(api.GetTensorData, [](const OrtValue& value, const void*& out) { out = elements_of(value); });
  set(api.TensorAt, [](OrtValue& value, const int64_t* position, size_t rank, void*& out) {
    out = element_at(value, array(position, rank));
  });
  set(api.GetTensorSizeInBytes, [](const OrtValue& value, size_t& out) {
    require(require_whole_bytes(value.value.tensor().dtype()) != DType::String, "expected numbers, got strings");
    out = value.value.tensor().byte_size();
  });
  set(api.GetTensorElementTypeAndShapeDataReference,
      [](const OrtValue& value, Type& type, const int64_t*& sizes, size_t& rank) {
        const Tensor& tensor = value.value.tensor();
        type = to_element_type(tensor.dtype());
        rank = tensor.shape().size();
        sizes = rank > 0 ? tensor.shape().data() : nullptr;
      });
  set(api.GetTensorMemoryInfo,
      [](const OrtValue& value, const OrtMemoryInfo*& out) { out = &memory_of(value.device); });
  set(api.CopyTensors,
      [](auto /*env*/, const OrtValue* const* sources, OrtValue* const* targets, auto /*stream*/, size_t count) {
        for (size_t i = 0; i < count; ++i) {
          copy_tensor(not_null(array(sources, count)[i]), not_null(array(targets, count)[i]));
        }
      });
}

std::span<std::string> strings_of(const OrtValue& value) {
  return const_cast<Tensor&>(value.value.tensor()).span<std::string>();
}

std::string& string_at(const OrtValue& value, size_t index) {
  require(index < strings_of(value).size(), "the index must be below {}, got {}", strings_of(value).size(), index);
  return strings_of(value)[index];
}

size_t total_length(const OrtValue& value) {
  size_t length = 0;
  for (const std::string& string : strings_of(value)) length += string.size();
  return length;
}

void add_strings(OrtApi& api) {
  set(api.FillStringTensor, [](OrtValue& value, const char* const* strings, size_t count) {
    require(count == strings_of(value).size(), "{} needs {} strings, got {}", value.value, strings_of(value).size(),
            count);
    std::ranges::transform(array(strings, count), strings_of(value).begin(), text);
  });
  set(api.FillStringTensorElement,
      [](OrtValue& value, std::string_view string, size_t index) { string_at(value, index) = string; });
  set(api.GetResizedStringTensorElementBuffer, [](OrtValue& value, size_t index, size_t length, char*& out) {
    string_at(value, index).resize(length);
    out = string_at(value, index).data();
  });
  set(api.GetStringTensorDataLength, [](const OrtValue& value, size_t& out) { out = total_length(value); });
  set(api.GetStringTensorElementLength,
      [](const OrtValue& value, size_t index, size_t& out) { out = string_at(value, index).size(); });
  set(api.GetStringTensorElement, [](const OrtValue& value, size_t room, size_t index, void* buffer) {
    const std::string& string = string_at(value, index);
    require(room >= string.size(), "the buffer must have room for {} bytes, got {}", string.size(), room);
    std::ranges::copy(string, array(static_cast<char*>(buffer), string.size()).begin());
  });
  set(api.GetStringTensorContent, [](const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t count) {
    require(count == strings_of(value).size() && room >= total_length(value),
            "expected {} offsets and room for {} bytes, got {} and {}", strings_of(value).size(), total_length(value),
            count, room);
    const std::span bytes = array(static_cast<char*>(buffer), total_length(value));
    for (size_t i = 0, offset = 0; i < count; ++i) {
      array(offsets, count)[i] = offset;
      offset = std::ranges::copy(strings_of(value)[i], bytes.subspan(offset).begin()).out - bytes.begin();
    }
  });
}

/// The map's keys or values, in the order of the keys, as ONNX Runtime has them.
Tensor sorted_part(const Value& map, const Tensor& part) {
  const Tensor& keys = map.map_keys();
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (keys.dtype() == DType::String)
    std::ranges::sort(order, {}, [&](size_t i) { return std::string_view(keys.data<std::string>()[i]); });
  if (keys.dtype() == DType::Int64) std::ranges::sort(order, {}, [&](size_t i) { return keys.data<int64_t>()[i]; });
  Tensor sorted(part.dtype(), part.shape());
  for (size_t i = 0; i < order.size(); ++i) copy_element(part, order[i], sorted, i);
  return sorted;
}

size_t count_parts(const Value& value) { return value.kind() == ValueKind::Map ? 2 : value.items().size(); }

Value part_of(const Value& value, int index) {
  require(index >= 0 && static_cast<size_t>(index) < count_parts(value), "the index must be below {}, got {}",
          count_parts(value), index);
  if (value.kind() == ValueKind::Sequence) return value.items()[index].clone();
  return sorted_part(value, index == 0 ? value.map_keys() : value.map_values());
}

Value container_of(std::span<const OrtValue* const> parts, ONNXType type) {
  std::vector<Value> items;
  for (const OrtValue* part : parts) items.push_back(on_host(not_null(part)).clone());
  if (type == ONNX_TYPE_MAP) {
    require(items.size() == 2, "a map needs its keys and its values, got {} tensors", items.size());
    const Tensor& keys = items[0].tensor();
    return Value::map(keys.reshaped({keys.size()}), items[1].tensor().reshaped({keys.size()}));
  }
  require(type == ONNX_TYPE_SEQUENCE && !items.empty(), "expected a map, or a sequence with an item at least");
  for (const Value& item : items) {
    require(item.kind() == items[0].kind() && item.dtype() == items[0].dtype(), "a sequence cannot hold both {} and {}",
            items[0], item);
  }
  const DType dtype = items[0].is_tensor() ? items[0].dtype() : DType::Undefined;
  return Value::sequence(dtype, std::move(items));
}

}  // namespace

void add_values(OrtApi& api) {
  add_tensors(api);
  add_strings(api);
  set(api.CreateValue, [](const OrtValue* const* parts, size_t count, ONNXType type, OrtValue*& out) {
    out = new OrtValue{container_of(array(parts, count), type)};
  });
  set(api.GetValueCount, [](const OrtValue& value, size_t& out) { out = count_parts(value.value); });
  set(api.GetValue, [](const OrtValue& value, int index, auto /*allocator*/, OrtValue*& out) {
    out = new OrtValue{part_of(value.value, index)};
  });
  set(api.HasValue, [](const OrtValue& value, int& out) { out = value.value.is_none() ? 0 : 1; });
  set(api.IsTensor, [](const OrtValue& value, int& out) { out = value.value.is_tensor() ? 1 : 0; });
  set(api.IsSparseTensor, [](auto /*value*/, int& out) { out = 0; });
  set_releases(api.ReleaseValue);
}

}  // namespace tenspeed::c
