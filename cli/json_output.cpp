#include "json_output.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/convert.h"

namespace tenspeed::cli {
namespace {

// The shortest text that reads back as the same number, and as a float rather than an integer.
template <class Float>
void append_float(std::string& json, Float number) {
  if (!std::isfinite(number)) {
    json += std::isnan(number) ? "\"NaN\"" : number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
    return;
  }
  char buffer[32];
  const std::string_view digits(buffer, std::to_chars(buffer, std::end(buffer), number).ptr);
  if constexpr (std::is_same_v<Float, float>) {
    // Readers go through a float64, and rounding twice spoils the shortest text of a rare float32.
    double read_back = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), read_back);
    if (static_cast<float>(read_back) != number) return append_float(json, static_cast<double>(number));
  }
  json += digits;
  if (digits.find_first_of(".e") == std::string_view::npos) json += ".0";
}

template <class Float>
void append_complex(std::string& json, const Tensor& tensor, int64_t index) {
  const Float* parts = static_cast<const Float*>(tensor.raw()) + 2 * index;
  json += '[';
  append_float(json, parts[0]);
  json += ',';
  append_float(json, parts[1]);
  json += ']';
}

// To one of the types that append_element knows, without loss.
Tensor widened(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (is_floating(dtype) && dtype != DType::Float64) return convert(tensor, DType::Float32);
  if (is_integer(dtype) && dtype != DType::UInt64) return convert(tensor, DType::Int64);
  return tensor;
}

void append_element(std::string& json, const Tensor& wide, int64_t index) {
  switch (wide.dtype()) {
    case DType::Float32:
      return append_float(json, wide.data<float>()[index]);
    case DType::Float64:
      return append_float(json, wide.data<double>()[index]);
    case DType::Complex64:
      return append_complex<float>(json, wide, index);
    case DType::Complex128:
      return append_complex<double>(json, wide, index);
    case DType::Bool:
      json += wide.data<bool>()[index] ? "true" : "false";
      return;
    case DType::String:
      json += json_string(wide.data<std::string>()[index]);
      return;
    case DType::UInt64:
      json += std::to_string(wide.data<uint64_t>()[index]);
      return;
    default:
      json += std::to_string(wide.data<int64_t>()[index]);
  }
}

void append_nested(std::string& json, const Tensor& wide, int64_t axis, int64_t& next) {
  if (axis == wide.rank()) return append_element(json, wide, next++);
  json += '[';
  for (int64_t i = 0; i < wide.shape()[axis]; ++i) {
    if (i > 0) json += ',';
    append_nested(json, wide, axis + 1, next);
  }
  json += ']';
}

// A tensor that takes no memory can still need endless text, as one of shape [1000000000000,0] does.
void require_printable(const Tensor& tensor) {
  constexpr int64_t kMostEmptyLists = int64_t{1} << 24;
  require(tensor.shape().size() <= kMostJsonRank, "JSON is printed for a rank of at most {}, got {}", kMostJsonRank,
          tensor.rank());
  const int64_t* first_zero = std::find(tensor.shape().begin(), tensor.shape().end(), 0);
  require(tensor.size() > 0 || element_count(Shape(tensor.shape().begin(), first_zero)) <= kMostEmptyLists,
          "{} is too many empty lists to print; use --output-dir", tensor);
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_number(double number) {
  std::string json;
  append_float(json, number);
  return json;
}

std::string json_array(const std::vector<std::string>& items) { return format("[{}]", join(items, ", ")); }

std::string json_object(const JsonFields& fields) {
  std::string json = "{";
  for (const auto& [key, value] : fields) {
    if (json.size() > 1) json += ", ";
    json.append(json_string(key)).append(": ").append(value);
  }
  json += '}';
  return json;
}

JsonFields json_type_fields(const Tensor& tensor) {
  return {{"dtype", json_string(to_string(tensor.dtype()))}, {"shape", to_string(tensor.shape())}};
}

std::string json_data(const Tensor& tensor) {
  require_printable(tensor);
  std::string json;
  int64_t next = 0;
  append_nested(json, widened(tensor), 0, next);
  return json;
}

std::string json_map(const Tensor& keys, const Tensor& values) {
  const Tensor wide_keys = widened(keys);
  const Tensor wide_values = widened(values);
  JsonFields fields(keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) {
    auto& [key, value] = fields[i];
    if (keys.dtype() == DType::String) {
      key = keys.data<std::string>()[i];
    } else {
      append_element(key, wide_keys, i);
    }
    append_element(value, wide_values, i);
  }
  return json_object(fields);
}

}  // namespace tenspeed::cli
