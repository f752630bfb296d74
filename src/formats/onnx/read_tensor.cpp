#include "formats/onnx/read_tensor.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "formats/onnx/bit_packing.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/read_limits.h"
#include "formats/onnx/read_type.h"

namespace tenspeed::onnx {
namespace {

// Below a page, a view saves no memory.
constexpr size_t kMostCopiedBytes = 4096;

struct TensorProto {
  DType dtype = DType::Undefined;
  Shape shape;
  int64_t count = 0;
  std::string_view raw;
  bool is_external = false;
  std::vector<std::string_view> external_entries;
};

void append_dims(const Fields& field, Shape& shape) {
  field.each_integer([&](int64_t size) {
    if (shape.size() == kMostAxes) fail(ErrorCode::InvalidGraph, "expected at most {} axes, got more", kMostAxes);
    shape.push_back(size);
  });
}

int64_t count_elements(const Shape& shape) try { return element_count(shape); } catch (const Error& error) {
  throw Error(ErrorCode::InvalidGraph, error.what());
}

TensorProto parse_tensor(std::string_view message) {
  TensorProto proto;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case tensor_field::kDims:
        append_dims(field, proto.shape);
        break;
      case tensor_field::kElementType:
        proto.dtype = element_type(field.integer());
        break;
      case tensor_field::kRaw:
        proto.raw = field.bytes();
        break;
      case tensor_field::kLocation:
        proto.is_external = field.integer() == kExternalLocation;
        break;
      case tensor_field::kExternal:
        proto.external_entries.push_back(field.bytes());
        break;
      case tensor_field::kSegment:
        fail(ErrorCode::NotImplemented, "expected a whole tensor, got a segment of one");
      default:
        break;
    }
  }
  if (proto.dtype == DType::Undefined) fail(ErrorCode::InvalidGraph, "expected an element type, got none");
  proto.count = count_elements(proto.shape);
  return proto;
}

void expect_size(const TensorProto& proto, uint64_t needed, uint64_t given, std::string_view unit) {
  if (given == needed) return;
  fail(ErrorCode::InvalidGraph, "{} {} needs {} {}, got {}", proto.dtype, proto.shape, needed, unit, given);
}

// Copies elements that are laid out as in raw_data.
ConstantPtr decode(const TensorProto& proto, std::string_view bytes) {
  expect_size(proto, stored_size(proto.dtype, proto.count), bytes.size(), "bytes");
  Tensor tensor(proto.dtype, proto.shape);
  if (is_sub_byte(proto.dtype)) {
    unpack_bits(bytes, tensor);
  } else if (proto.dtype == DType::Bool) {
    std::ranges::transform(bytes, tensor.data<bool>(), [](char byte) { return byte != 0; });
  } else if (!bytes.empty()) {
    std::memcpy(tensor.raw(), bytes.data(), bytes.size());
  }
  return std::make_shared<const Constant>(std::move(tensor));
}

ConstantPtr view_or_decode(const TensorProto& proto, const ExternalData::Range& range) {
  if (range.bytes.size() <= kMostCopiedBytes) return decode(proto, range.bytes);
  Constant::Stored stored{range.bytes.data(), range.file, range.outlives_load};
  if (range.file) stored.drop_pages = [range] { range.file->drop_pages(range.bytes); };
  if (is_sub_byte(proto.dtype) || proto.dtype == DType::Bool) {
    ConstantPtr decoded = decode(proto, range.bytes);
    if (stored.drop_pages) stored.drop_pages();
    return decoded;
  }
  expect_size(proto, stored_size(proto.dtype, proto.count), range.bytes.size(), "bytes");
  return std::make_shared<const Constant>(proto.dtype, proto.shape, std::move(stored));
}

ConstantPtr read_strings(const TensorProto& proto, std::string_view message) {
  std::vector<std::string_view> strings;
  for (Fields field(message); field.next();) {
    if (field.number() == tensor_field::kStrings) strings.push_back(field.bytes());
  }
  expect_size(proto, static_cast<uint64_t>(proto.count), strings.size(), "strings");
  Tensor tensor(DType::String, proto.shape);
  std::ranges::copy(strings, tensor.data<std::string>());
  return std::make_shared<const Constant>(std::move(tensor));
}

// The field that holds elements of the type where there is no raw_data.
uint32_t typed_field(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Complex64) return tensor_field::kFloats;
  if (dtype == DType::Float64 || dtype == DType::Complex128) return tensor_field::kDoubles;
  if (dtype == DType::UInt32 || dtype == DType::UInt64) return tensor_field::kUInt64s;
  return dtype == DType::Int64 ? tensor_field::kInt64s : tensor_field::kInt32s;
}

// A packed field of floats is laid out as raw_data is, so it can be viewed too.
ConstantPtr read_floats(const TensorProto& proto, std::string_view message, uint32_t number,
                        const std::shared_ptr<const MappedFile>& file) {
  std::vector<std::string_view> pieces;
  for (Fields field(message); field.next();) {
    if (field.number() == number) pieces.push_back(field.fixed(number == tensor_field::kFloats ? 4 : 8));
  }
  if (pieces.size() == 1) return view_or_decode(proto, {file, pieces[0]});
  std::string bytes;
  for (const std::string_view piece : pieces) bytes += piece;
  return decode(proto, bytes);
}

// Each integer holds the bits of one element, or one packed byte of 2-bit or 4-bit elements.
ConstantPtr read_integers(const TensorProto& proto, std::string_view message, uint32_t number) {
  const size_t width = size_of(proto.dtype);
  std::string bytes;
  for (Fields field(message); field.next();) {
    if (field.number() != number) continue;
    field.each_integer([&](int64_t value) {
      if (proto.dtype == DType::Bool) value = value != 0 ? 1 : 0;
      bytes.append(reinterpret_cast<const char*>(&value), width);
    });
  }
  const bool holds_packed_bytes = bit_width(proto.dtype) <= 4;
  expect_size(proto, holds_packed_bytes ? stored_size(proto.dtype, proto.count) : static_cast<uint64_t>(proto.count),
              bytes.size() / width, "values");
  if (is_sub_byte(proto.dtype) && !holds_packed_bytes) bytes = pack_bits(proto.dtype, bytes);
  return decode(proto, bytes);
}

// An index is either a position in the flattened tensor or a row of coordinates.
int64_t sparse_position(const Tensor& indices, int64_t row, const Shape& shape) {
  const Shape bounds = indices.rank() == 1 ? Shape{element_count(shape)} : shape;
  const int64_t* index = indices.data<int64_t>() + row * std::ssize(bounds);
  int64_t position = 0;
  for (const int64_t bound : bounds) {
    if (*index < 0 || *index >= bound) {
      fail(ErrorCode::InvalidGraph, "a sparse index must be from 0 to {}, got {}", bound - 1, *index);
    }
    position = position * bound + *index++;
  }
  return position;
}

void scatter(const Tensor& values, const Tensor& indices, Tensor& dense) {
  const Shape flat{values.size()};
  const Shape coordinates{values.size(), dense.rank()};
  if (indices.dtype() != DType::Int64 || (indices.shape() != flat && indices.shape() != coordinates)) {
    fail(ErrorCode::InvalidGraph, "sparse indices must be int64 {} or {}, got {}", flat, coordinates, indices);
  }
  const auto width = static_cast<int64_t>(size_of(dense.dtype()));
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t position = sparse_position(indices, i, dense.shape());
    if (dense.dtype() == DType::String) {
      dense.data<std::string>()[position] = values.data<std::string>()[i];
    } else {
      std::copy_n(static_cast<const char*>(values.raw()) + i * width, width,
                  static_cast<char*>(dense.raw()) + position * width);
    }
  }
}

}  // namespace

ConstantPtr TensorReader::read(std::string_view message) {
  const TensorProto proto = parse_tensor(message);
  if (proto.dtype == DType::String) return read_strings(proto, message);
  if (proto.is_external) {
    return view_or_decode(proto, external_data_.find(proto.external_entries, stored_size(proto.dtype, proto.count)));
  }
  if (!proto.raw.empty()) return view_or_decode(proto, {model_file_, proto.raw});
  const uint32_t number = typed_field(proto.dtype);
  if (number == tensor_field::kFloats || number == tensor_field::kDoubles) {
    return read_floats(proto, message, number, model_file_);
  }
  return read_integers(proto, message, number);
}

ConstantPtr TensorReader::replace(std::string_view message, const Tensor& replacement) {
  const TensorProto proto = parse_tensor(message);
  require(replacement.dtype() == proto.dtype && replacement.shape() == proto.shape,
          "its replacement must be {} {}, got {}", proto.dtype, proto.shape, replacement);
  return std::make_shared<const Constant>(replacement);
}

ConstantPtr TensorReader::read_sparse(std::string_view message) {
  Shape shape;
  for (Fields field(message); field.next();) {
    if (field.number() == sparse_field::kDims) append_dims(field, shape);
  }
  const ConstantPtr values = read(find_bytes(message, sparse_field::kValues));
  const int64_t size = checked_multiply(count_elements(shape), static_cast<int64_t>(size_of(values->dtype())));
  densified_bytes_ = checked_add(densified_bytes_, size);
  if (densified_bytes_ > kMostDensifiedBytes) {
    fail(ErrorCode::InvalidGraph, "sparse tensors may take {} bytes in all once dense, got {}", kMostDensifiedBytes,
         densified_bytes_);
  }
  Tensor dense = Tensor::zeros(values->dtype(), shape);
  if (values->size() > 0) scatter(values->tensor(), read(find_bytes(message, sparse_field::kIndices))->tensor(), dense);
  return std::make_shared<const Constant>(std::move(dense));
}

}  // namespace tenspeed::onnx
