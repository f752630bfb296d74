#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/minifloat.h"
#include "core/numeric_cast.h"
#include "core/parse_real.h"
#include "ops/support/binary.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/symbolic_math.h"

namespace tenspeed {
namespace {

void cast_types(Inference& node) { node.set_dtype(0, node.op.get_dtype("to")); }

ExponentRounding rounding_of(const Operation& operation) {
  return get_choice<ExponentRounding>(operation, "round_mode", {"up", "down", "nearest"});
}

void cast_shapes(Inference& node) {
  rounding_of(node.op);
  same_dims_as_input(node);
  std::optional<Dims> contents = node.contents(0);
  if (!contents) return;
  const DType to = node.output(0).dtype;
  for (Dim& element : *contents) {
    element = to == DType::Bool ? symbolic::logical_not(symbolic::equal(element, 0)) : if_it_fits(element, to);
  }
  node.set_contents(0, std::move(*contents));
}

/// Floats get eight digits, as in ONNX Runtime.
std::string number_to_text(const Tensor& numbers, int64_t index) {
  if (numbers.dtype() == DType::UInt64) return std::to_string(numbers.data<uint64_t>()[index]);
  if (!is_floating(numbers.dtype())) return std::to_string(int_at(numbers, index));
  const double value = double_at(numbers, index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  return format("{:.8g}", value);
}

template <class T>
bool parse_whole(std::string_view text, T& number) {
  const char* end = text.data() + text.size();
  std::from_chars_result result{};
  if constexpr (std::is_integral_v<T>) {
    result = std::from_chars(text.data(), end, number);
  } else {
    result = parse_real(text.data(), end, number);
  }
  return result.ec == std::errc() && result.ptr == end;
}

template <class T>
Tensor parse_numbers(const Tensor& texts) {
  Tensor numbers(kDTypeOf<T>, texts.shape());
  T* number = numbers.data<T>();
  for (const std::string& original : texts.span<std::string>()) {
    std::string_view text = original;
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    if (text.starts_with('+')) text.remove_prefix(1);
    if (!parse_whole(text, *number)) {
      double real = 0;
      require(parse_whole(text, real), "expected a number that float64 can hold, got '{}'", original);
      *number = numeric_cast<T>(real);
    }
    ++number;
  }
  return numbers;
}

Tensor parse_for(const Tensor& texts, DType target) {
  if (target == DType::UInt64) return parse_numbers<uint64_t>(texts);
  return is_integer(target) ? parse_numbers<int64_t>(texts) : parse_numbers<double>(texts);
}

void cast(Call& call) {
  const Tensor& input = call.input(0);
  Tensor& y = call.output();
  if (input.dtype() == y.dtype()) return copy_all(input, y);
  const Tensor x = input.dtype() == DType::String ? parse_for(input, y.dtype()) : input;
  const bool saturate = call.op.get_bool("saturate", true);
  if (y.dtype() == DType::String) {
    for (int64_t i = 0; i < y.size(); ++i) y.data<std::string>()[i] = number_to_text(x, i);
  } else if (y.dtype() == DType::Float8E8M0) {
    const ExponentRounding rounding = rounding_of(call.op);
    for (int64_t i = 0; i < y.size(); ++i) storage<uint8_t>(y)[i] = encode_e8m0(double_at(x, i), rounding, saturate);
  } else {
    convert_into(x, y, saturate);
  }
}

void bit_cast_shapes(Inference& node) {
  const DType from = node.dtype(0);
  const DType to = node.output(0).dtype;
  require(from != DType::String && to != DType::String && bit_width(from) == bit_width(to),
          "the types must be numbers of one width, got {} and {}", from, to);
  same_dims_as_input(node);
}

void bit_cast(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  if (bit_width(y.dtype()) >= 8 && y.dtype() != DType::Bool) {
    std::memcpy(y.raw(), x.raw(), y.byte_size());
    return;
  }
  // These types do not use all of their byte, and a conversion from bytes sets the rest as they need it.
  const DType integers = y.dtype() == DType::Float4E2M1 ? DType::UInt4 : y.dtype();
  if (is_floating(integers)) return copy_run(x, 0, y, 0, y.size());
  Tensor target = Tensor::borrow(integers, y.shape(), y.raw());
  convert_into(Tensor::borrow(DType::UInt8, x.shape(), x.raw()), target);
}

}  // namespace

void register_cast(OpRegistry& ops) {
  ops.add("Cast", {.since = 6,
                   .attributes = "to saturate round_mode",
                   .types = cast_types,
                   .shapes = cast_shapes,
                   .compute = cast});
  ops.add("CastLike", {.since = 15,
                       .inputs = {2},
                       .attributes = "saturate round_mode",
                       .types = [](Inference& node) { node.set_dtype(0, node.dtype(1)); },
                       .shapes = cast_shapes,
                       .compute = cast});
  ops.add("BitCast",
          {.since = 26, .attributes = "to", .types = cast_types, .shapes = bit_cast_shapes, .compute = bit_cast});
}

}  // namespace tenspeed
