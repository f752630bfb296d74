#include "json_input.h"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/convert.h"
#include "json_output.h"

namespace tenspeed::cli {
namespace {

using Json = nlohmann::json;
using Leaves = std::vector<const Json*>;

bool is_inline(const std::string& source) {
  if (source.ends_with(".json")) return false;
  return source.find_first_of("[{\"") == 0 || Json::accept(source);
}

Json parse(const std::string& source) {
  const bool is_text = is_inline(source);
  try {
    if (is_text) return Json::parse(source);
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(source.c_str(), "rb"), close);
    if (!file) fail(ErrorCode::NoSuchFile, "cannot open '{}': {}", source, std::strerror(errno));
    return Json::parse(file.get());
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at line 1..."
    // Python's json module writes these bare, and the parser stops at their first letter.
    const bool is_bare = message.ends_with("N'") || message.ends_with("I'");
    fail(ErrorCode::InvalidArgument, "{} is not JSON in UTF-8: {}{}", is_text ? "the text" : source,
         message.substr(message.find(' ') + 1, 300), is_bare ? "; NaN and Infinity must be in quotes" : "");
  }
}

std::string describe(const Json& json) {
  if (json.is_array()) return format("a list of {}", json.size());
  return json.is_object() ? "an object" : json.dump().substr(0, 60);
}

double to_double(const Json& json) {
  if (json.is_number()) return json.get<double>();
  const std::string text = json.is_string() ? json.get<std::string>() : "";
  if (text == "NaN") return NAN;
  if (text == "Infinity") return INFINITY;
  if (text == "-Infinity") return -INFINITY;
  fail(ErrorCode::InvalidArgument, R"(expected a number, "NaN", "Infinity" or "-Infinity", got {})", describe(json));
}

// A uint64 beyond the range of int64 comes as its bits.
int64_t to_integer(const Json& json, DType dtype) {
  if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
  if (!json.is_number()) fail(ErrorCode::InvalidArgument, "expected a number of {}, got {}", dtype, describe(json));
  const auto number = json.get<double>();
  if (json.is_number_integer() || (number == std::trunc(number) && std::abs(number) < 0x1p53)) {
    const auto integer = json.get<int64_t>();
    if (dtype == DType::UInt64 ? number >= 0 : (integer < 0) == (number < 0)) return integer;
  }
  fail(ErrorCode::InvalidArgument, "{} cannot hold {}", dtype, describe(json));
}

Tensor read_integers(const Leaves& leaves, DType dtype) {
  Tensor wide(DType::Int64, {std::ssize(leaves)});
  for (int64_t i = 0; i < wide.size(); ++i) wide.data<int64_t>()[i] = to_integer(*leaves[i], dtype);
  if (dtype == DType::UInt64) return Tensor::borrow(dtype, wide.shape(), wide.raw(), wide.owner());
  Tensor narrow = convert(wide, dtype);
  const Tensor restored = convert(narrow, DType::Int64);
  for (int64_t i = 0; i < wide.size(); ++i) {
    const int64_t given = wide.data<int64_t>()[i];
    require(restored.data<int64_t>()[i] == given, "{} cannot hold {}", dtype, given);
  }
  return narrow;
}

Tensor read_floats(const Leaves& leaves, DType dtype) {
  Tensor wide(DType::Float64, {std::ssize(leaves)});
  for (int64_t i = 0; i < wide.size(); ++i) wide.data<double>()[i] = to_double(*leaves[i]);
  return convert(wide, dtype);
}

Tensor read_strings(const Leaves& leaves) {
  Tensor tensor(DType::String, {std::ssize(leaves)});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!leaves[i]->is_string()) fail(ErrorCode::InvalidArgument, "expected a string, got {}", describe(*leaves[i]));
    tensor.data<std::string>()[i] = leaves[i]->get<std::string>();
  }
  return tensor;
}

Tensor read_vector(const Leaves& leaves, DType dtype) {
  require(dtype != DType::Undefined, R"(the model declares no element type; give {{"dtype": ..., "data": ...}})");
  if (dtype == DType::String) return read_strings(leaves);
  return is_floating(dtype) ? read_floats(leaves, dtype) : read_integers(leaves, dtype);
}

Leaves flatten(const Json& nested, Shape& shape) {
  Leaves level = {&nested};
  while (!level.empty() && level.front()->is_array()) {
    const size_t size = level.front()->size();
    Leaves next;
    for (const Json* list : level) {
      if (!list->is_array() || list->size() != size) {
        fail(ErrorCode::InvalidArgument, "the lists at depth {} must be of one length, got a list of {} and {}",
             shape.size(), size, describe(*list));
      }
      for (const Json& item : *list) next.push_back(&item);
    }
    require(shape.size() < kMostJsonRank, "the lists are nested over {} deep", kMostJsonRank);
    shape.push_back(static_cast<int64_t>(size));
    level = std::move(next);
  }
  return level;
}

Tensor read_nested(const Json& nested, DType dtype) {
  Shape shape;
  const Leaves leaves = flatten(nested, shape);
  if (dtype != DType::Complex64 && dtype != DType::Complex128) return read_vector(leaves, dtype).reshaped(shape);
  if (!leaves.empty()) {
    require(!shape.empty() && shape.back() == 2, "a complex number must be a pair, [real, imaginary]");
    shape.pop_back();
  }
  const Tensor parts = read_floats(leaves, dtype == DType::Complex64 ? DType::Float32 : DType::Float64);
  return Tensor::borrow(dtype, shape, parts.raw(), parts.owner());
}

Tensor read_tensor(const Json& json, DType dtype) {
  if (!json.is_object()) return read_nested(json, dtype);
  for (const auto& field : json.items()) {
    const std::string& key = field.key();
    require(key == "dtype" || key == "shape" || key == "data", "a tensor has dtype, shape and data, got '{}'", key);
  }
  require(json.contains("data"), R"(a tensor needs "data")");
  if (json.contains("dtype")) {
    const Json& name = json["dtype"];
    dtype = dtype_from_name(name.is_string() ? name.get<std::string>() : "").value_or(DType::Undefined);
    require(dtype != DType::Undefined, R"(the dtype must be a name such as "float32", got {})", describe(name));
  }
  Tensor tensor = read_nested(json["data"], dtype);
  if (!json.contains("shape")) return tensor;
  const Shape shape = to_ints(read_nested(json["shape"], DType::Int64));
  require(tensor.rank() <= 1 || tensor.size() == 0 || tensor.shape() == shape,
          "the data must be flat or nested like the shape {}, got {}", shape, tensor.shape());
  return tensor.reshaped(shape);
}

Value read_map(const Json& json, DType key_dtype, DType value_dtype) {
  require(json.is_object(), "a map must be an object, got {}", describe(json));
  std::vector<Json> keys;
  Leaves values;
  for (const auto& field : json.items()) {
    keys.emplace_back(field.key());
    if (key_dtype != DType::String && Json::accept(field.key())) keys.back() = Json::parse(field.key());
    values.push_back(&field.value());
  }
  Leaves key_leaves;
  for (const Json& key : keys) key_leaves.push_back(&key);
  return Value::map(read_vector(key_leaves, key_dtype), read_vector(values, value_dtype));
}

// The recursion is as deep as the declared type, whatever the JSON holds.
Value read_value(const Json& json, const DeclaredType& type) {
  static const DeclaredType kUnknown;
  const DeclaredType& element = type.element ? *type.element : kUnknown;
  if (type.kind == DeclaredType::Kind::Optional) return json.is_null() ? Value() : read_value(json, element);
  if (type.kind == DeclaredType::Kind::Map) return read_map(json, type.dtype, element.dtype);
  if (type.kind != DeclaredType::Kind::Sequence) return read_tensor(json, type.dtype);

  require(json.is_array(), "a sequence must be a list, got {}", describe(json));
  const DType dtype = element.kind == DeclaredType::Kind::Tensor ? element.dtype : DType::Undefined;
  std::vector<Value> items;
  for (const Json& item : json) {
    const Value& value = items.emplace_back(read_value(item, element));
    require(dtype == DType::Undefined || value.dtype() == dtype, "expected a sequence of {}, got {}", dtype, value);
  }
  return Value::sequence(dtype, std::move(items));
}

}  // namespace

Value read_json_value(const std::string& source, const DeclaredType& type) { return read_value(parse(source), type); }

std::vector<Feed> read_json_feeds(const std::string& source,
                                  const std::function<const Port&(const std::string&)>& find_input) {
  const Json object = parse(source);
  require(object.is_object(), "--inputs must be an object of values by name, got {}", describe(object));
  std::vector<Feed> feeds;
  for (const auto& field : object.items()) {
    const Port& port = find_input(field.key());
    try {
      feeds.push_back({port.name, read_value(field.value(), port.type)});
    } catch (...) {
      rethrow_at(format("input '{}'", port.name));
    }
  }
  return feeds;
}

}  // namespace tenspeed::cli
