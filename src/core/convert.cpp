#include "core/convert.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/minifloat.h"
#include "core/numeric_cast.h"

namespace tenspeed {
namespace {

/// Calls `visit.operator()<T>()` with the C++ type in which an integer, bool, float32 or float64 lies in memory.
template <class Visit>
void visit_storage(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::Float32:
      return visit.template operator()<float>();
    case DType::Float64:
      return visit.template operator()<double>();
    case DType::Bool:
      return visit.template operator()<bool>();
    case DType::Int2:
    case DType::Int4:
    case DType::Int8:
      return visit.template operator()<int8_t>();
    case DType::Int16:
      return visit.template operator()<int16_t>();
    case DType::Int32:
      return visit.template operator()<int32_t>();
    case DType::Int64:
      return visit.template operator()<int64_t>();
    case DType::UInt2:
    case DType::UInt4:
    case DType::UInt8:
      return visit.template operator()<uint8_t>();
    case DType::UInt16:
      return visit.template operator()<uint16_t>();
    case DType::UInt32:
      return visit.template operator()<uint32_t>();
    case DType::UInt64:
      return visit.template operator()<uint64_t>();
    default:
      fail(ErrorCode::InvalidArgument, "expected a real number type, got {}", dtype);
  }
}

template <class From, class To>
void cast_each(const void* source, void* target, int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (int64_t i = 0; i < count; ++i) to[i] = numeric_cast<To>(from[i]);
}

template <class Wide>
void load(const Tensor& source, int64_t first, int64_t count, Wide* wide) {
  const auto* bytes = static_cast<const uint8_t*>(source.raw()) + first * size_of(source.dtype());
  if (const Minifloat* format = Minifloat::of(source.dtype())) {
    const bool is_half = size_of(source.dtype()) == 2;
    const auto* halves = static_cast<const uint16_t*>(source.raw());
    for (int64_t i = 0; i < count; ++i) {
      wide[i] = numeric_cast<Wide>(format->decode(is_half ? halves[first + i] : bytes[i]));
    }
  } else if (source.dtype() == DType::Float8E8M0) {
    for (int64_t i = 0; i < count; ++i) wide[i] = numeric_cast<Wide>(decode_e8m0(bytes[i]));
  } else {
    visit_storage(source.dtype(), [&]<class T>() { cast_each<T, Wide>(bytes, wide, count); });
  }
}

template <class Wide>
void store(const Wide* wide, Tensor& target, int64_t first, int64_t count, bool saturate) {
  auto* bytes = static_cast<uint8_t*>(target.raw()) + first * size_of(target.dtype());
  const Minifloat* format = Minifloat::of(target.dtype());
  if (format != nullptr && size_of(target.dtype()) == 2) {
    auto* halves = static_cast<uint16_t*>(target.raw()) + first;
    for (int64_t i = 0; i < count; ++i) halves[i] = format->encode(static_cast<double>(wide[i]), false);
  } else if (format != nullptr) {
    for (int64_t i = 0; i < count; ++i) bytes[i] = format->encode(static_cast<double>(wide[i]), saturate);
  } else if (target.dtype() == DType::Float8E8M0) {
    for (int64_t i = 0; i < count; ++i) {
      bytes[i] = encode_e8m0(static_cast<double>(wide[i]), ExponentRounding::Up, saturate);
    }
  } else {
    visit_storage(target.dtype(), [&]<class T>() { cast_each<Wide, T>(wide, bytes, count); });
  }
}

/// Any pair of types, through a type that holds every value of the source.
template <class Wide>
void convert_through(const Tensor& source, Tensor& target, bool saturate) {
  constexpr int64_t kBlock = 256;
  Wide wide[kBlock];
  for (int64_t first = 0; first < source.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, source.size() - first);
    load(source, first, count, wide);
    store(wide, target, first, count, saturate);
  }
}

/// An integer that does not fit in 2 or 4 bits loses its high bits. A float that does not fit gives zero.
void narrow_below_a_byte(const Tensor& source, Tensor& integers) {
  const int bits = bit_width(integers.dtype());
  const bool is_signed = integers.dtype() == DType::Int4 || integers.dtype() == DType::Int2;
  const int mask = (1 << bits) - 1;
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  auto* bytes = static_cast<uint8_t*>(integers.raw());
  const bool wraps = !is_floating(source.dtype());
  for (int64_t i = 0; i < integers.size(); ++i) {
    const int wrapped = ((bytes[i] & mask) ^ sign) - sign;
    bytes[i] = wraps || int_at(source, i) == wrapped ? static_cast<uint8_t>(wrapped) : 0;
  }
}

template <class From, class To, To (*kConvert)(From)>
void direct_loop(const void* __restrict source, void* __restrict target, int64_t count) {
  // At -O2 only a loop of fixed length is vectorised.
  constexpr int64_t kLanes = 16;
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes) {
    for (int64_t i = 0; i < kLanes; ++i) to[i] = kConvert(from[i]);
  }
  for (int64_t i = 0; i < count; ++i) to[i] = kConvert(from[i]);
}

struct DirectConversion {
  DType from;
  DType to;
  void (*loop)(const void*, void*, int64_t);
};

template <class From, class To>
constexpr DirectConversion kDirect{kDTypeOf<From>, kDTypeOf<To>, direct_loop<From, To, numeric_cast<To, From>>};

/// The pairs that models convert at run time.
constexpr DirectConversion kDirectConversions[] = {
    {DType::Float16, DType::Float32, direct_loop<uint16_t, float, float16_to_float>},
    {DType::Float32, DType::Float16, direct_loop<float, uint16_t, float_to_float16>},
    {DType::BFloat16, DType::Float32, direct_loop<uint16_t, float, bfloat16_to_float>},
    {DType::Float32, DType::BFloat16, direct_loop<float, uint16_t, float_to_bfloat16>},
    kDirect<float, int64_t>,
    kDirect<float, int32_t>,
    kDirect<float, bool>,
    kDirect<int64_t, float>,
    kDirect<int64_t, int32_t>,
    kDirect<int64_t, bool>,
    kDirect<int32_t, float>,
    kDirect<int32_t, int64_t>,
    kDirect<int32_t, bool>,
    kDirect<bool, float>,
    kDirect<bool, int64_t>,
    kDirect<bool, int32_t>,
    kDirect<uint8_t, float>,
};

template <class Wide>
Wide element_at(const Tensor& tensor, int64_t index) {
  require(index >= 0 && index < tensor.size(), "expected a tensor with an element {}, got {}", index, tensor);
  Wide element = 0;
  load(tensor, index, 1, &element);
  return element;
}

}  // namespace

void convert_into(const Tensor& source, Tensor& target, bool saturate) {
  require(source.size() == target.size(), "{} cannot be converted into {}", source, target);
  if (source.size() == 0) return;
  if (source.dtype() == target.dtype() && source.dtype() != DType::String) {
    std::memcpy(target.raw(), source.raw(), source.byte_size());
    return;
  }
  for (const auto& [from, to, loop] : kDirectConversions) {
    if (from == source.dtype() && to == target.dtype()) return loop(source.raw(), target.raw(), source.size());
  }
  if (is_floating(source.dtype())) {
    convert_through<double>(source, target, saturate);
  } else if (source.dtype() == DType::UInt64) {
    convert_through<uint64_t>(source, target, saturate);
  } else {
    convert_through<int64_t>(source, target, saturate);
  }
  if (is_integer(target.dtype()) && bit_width(target.dtype()) < 8) narrow_below_a_byte(source, target);
}

Tensor convert(const Tensor& source, DType dtype) {
  if (source.dtype() == dtype) return source;
  Tensor target(dtype, source.shape());
  convert_into(source, target);
  return target;
}

double double_at(const Tensor& tensor, int64_t index) { return element_at<double>(tensor, index); }
int64_t int_at(const Tensor& tensor, int64_t index) { return element_at<int64_t>(tensor, index); }

Shape to_ints(const Tensor& tensor) {
  require(is_integer(tensor.dtype()) || tensor.dtype() == DType::Bool, "expected integers, got {}", tensor);
  Shape elements(static_cast<size_t>(tensor.size()));
  load(tensor, 0, tensor.size(), elements.data());
  return elements;
}

}  // namespace tenspeed
