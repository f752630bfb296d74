#include "edit_tensor.h"

#include <algorithm>
#include <cstring>

#include "core/convert.h"
#include "core/strided.h"

namespace tenspeed::fuzz {
namespace {

using namespace onnx::tensor_field;

constexpr int64_t kMostElements = 8192;

bool is_plain_number(DType dtype) { return (is_integer(dtype) || is_floating(dtype)) && bit_width(dtype) >= 8; }

int64_t count_of(const Shape& shape) { return std::ranges::count(shape, 0) > 0 ? 0 : product(shape, 0, shape.size()); }

std::string bytes_of(const Tensor& tensor) { return {static_cast<const char*>(tensor.raw()), tensor.byte_size()}; }

}  // namespace

Shape shape_of(Field& tensor) {
  Shape shape;
  for (const Field* size : tensor.all(kDims)) shape.push_back(size->integer);
  return shape;
}

DType dtype_of(Field& tensor) { return dtype_from_onnx(tensor.value(kElementType)).value_or(DType::UInt8); }

DType any_dtype(Dice& dice) {
  using enum DType;
  constexpr DType kCommon[] = {Float32, Float32, Int64, Int64, Int32, Float16, Float64, UInt8, Int8, Bool, String};
  return dice.one_in(3) ? static_cast<DType>(1 + dice.below(static_cast<size_t>(Float6E3M2))) : dice.pick(kCommon);
}

bool is_small(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  return count <= kMostElements && std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

void reshape(Field& tensor, const Shape& shape) {
  if (!is_small(shape)) return;
  tensor.erase(kDims);
  for (const int64_t size : shape) tensor.fields.push_back(Field::of(kDims, size));
  if (dtype_of(tensor) == DType::String) {
    std::vector<Field> old;
    for (const Field* text : tensor.all(kStrings)) old.push_back(*text);
    if (old.empty()) old.push_back(Field::of(kStrings, "1"));
    tensor.erase(kStrings);
    tensor.erase(kRaw);
    for (int64_t i = 0; i < count_of(shape); ++i) tensor.fields.push_back(old[i % old.size()]);
    return;
  }
  tensor.erase(kStrings);
  const size_t length = (count_of(shape) * bit_width(dtype_of(tensor)) + 7) / 8;
  std::string& raw = tensor.text(kRaw);
  while (!raw.empty() && raw.size() < length) raw += raw;
  raw.resize(length);
}

void retype(Field& tensor, DType dtype) {
  if (const DType old = dtype_of(tensor); is_plain_number(old) && is_plain_number(dtype)) {
    std::string& raw = tensor.text(kRaw);
    Tensor values(old, {static_cast<int64_t>(raw.size() / size_of(old))});
    std::memcpy(values.raw(), raw.data(), values.byte_size());
    raw = bytes_of(convert(values, dtype));
  }
  tensor.value(kElementType) = static_cast<int64_t>(dtype);
  reshape(tensor, shape_of(tensor));
}

void replace_integers(Field& tensor, int64_t from, int64_t to) {
  if (dtype_of(tensor) != DType::Int64) return;
  std::string& raw = tensor.text(kRaw);
  for (size_t at = 0; at + sizeof from <= raw.size(); at += sizeof from) {
    if (std::memcmp(&raw[at], &from, sizeof from) == 0) std::memcpy(&raw[at], &to, sizeof to);
  }
}

void change_elements(Field& tensor, Dice& dice) {
  const DType dtype = dtype_of(tensor);
  if (dtype == DType::String) {
    constexpr const char* kTexts[] = {"",    " ",    "-",    "+",     "1e999", "-9223372036854775809",
                                      "NaN", "\xff", "\xc3", "a  b,a"};
    if (const auto texts = tensor.all(kStrings); !texts.empty()) {
      Field* text = dice.pick(texts);
      text->bytes = dice.pick(kTexts);
    }
    return;
  }
  std::string& raw = tensor.text(kRaw);
  const size_t width = size_of(dtype);
  if (raw.size() < width) return;
  const size_t chosen = dice.below(raw.size() / width) * width;
  int64_t old = 0;
  std::memcpy(&old, &raw[chosen], std::min(width, sizeof old));
  const Tensor number = is_floating(dtype) ? Tensor::scalar(dice.real()) : Tensor::scalar(dice.integer(old));
  const std::string element = bytes_of(is_plain_number(dtype) ? convert(number, dtype) : number).substr(0, width);
  const bool everywhere = dice.one_in(4);
  for (size_t at = 0; at + width <= raw.size(); at += width) {
    if (everywhere || at == chosen) raw.replace(at, element.size(), element);
  }
}

void change_shape(Field& tensor, Dice& dice) {
  Shape shape = shape_of(tensor);
  const int64_t choice = shape.empty() ? 0 : dice.below(6);
  if (choice == 0) {
    const int64_t size = dice.one_in(2) ? 1 : dice.size();
    shape.insert(shape.begin() + dice.below(shape.size() + 1), size);
  } else if (choice == 1) {
    shape.erase(&dice.pick(shape));
  } else if (choice == 2) {
    dice.pick(shape) = dice.huge();
    dice.pick(shape) = 0;
  } else if (choice == 3) {
    shape = Shape(dice.below(2), 1);
  } else {
    dice.pick(shape) = dice.size();
  }
  reshape(tensor, shape);
}

Field any_tensor(uint32_t number, Dice& dice) {
  Field tensor{number, Kind::Tensor};
  tensor.value(kElementType) = static_cast<int64_t>(any_dtype(dice));
  Shape shape(dice.below(3));
  for (int64_t& size : shape) size = dice.below(5);
  reshape(tensor, shape);
  change_elements(tensor, dice);
  return tensor;
}

}  // namespace tenspeed::fuzz
