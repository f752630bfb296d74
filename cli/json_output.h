#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenspeed/tensor.h"

// Each function returns JSON text, and those that nest take JSON text. A tree of values would need several times the
// memory for a large tensor, and would print a float32 with the 17 digits of a float64.

namespace tenspeed::cli {

/// As in NumPy.
constexpr size_t kMostJsonRank = 64;

using JsonFields = std::vector<std::pair<std::string, std::string>>;

/// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);
/// "NaN", "Infinity" and "-Infinity" are strings.
std::string json_number(double number);
std::string json_array(const std::vector<std::string>& items);
/// The keys are plain text.
std::string json_object(const JsonFields& fields);

/// "dtype" and "shape".
JsonFields json_type_fields(const Tensor& tensor);
/// The elements, in lists nested like the shape. A complex number is a pair.
std::string json_data(const Tensor& tensor);
/// An object from each key to its value. Both are vectors.
std::string json_map(const Tensor& keys, const Tensor& values);

}  // namespace tenspeed::cli
