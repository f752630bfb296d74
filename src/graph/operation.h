#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tenspeed/model_info.h"
#include "tenspeed/tensor.h"

namespace tenspeed {

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, DeclaredType>;

/// An operator with its attributes: all that a shape rule or a kernel knows about a node.
///
/// The getters never allocate. They throw if the attribute has another type, or if it is missing and there is no
/// default; a missing list is empty.
struct Operation {
  std::string domain;  ///< "" for the standard domain
  std::string type;
  int64_t opset = 0;  ///< the version of the domain that gives the node its meaning
  std::vector<std::pair<std::string, Attribute>> attributes = {};

  /// Whether this is the standard operator of that name.
  bool is(std::string_view standard_type) const { return domain.empty() && type == standard_type; }

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  void set(std::string_view name, Attribute value);

  int64_t get_int(std::string_view name) const;
  int64_t get_int(std::string_view name, int64_t fallback) const;
  bool get_bool(std::string_view name, bool fallback = false) const { return get_int(name, fallback ? 1 : 0) != 0; }
  float get_float(std::string_view name) const;
  float get_float(std::string_view name, float fallback) const;
  std::string_view get_string(std::string_view name) const;
  std::string_view get_string(std::string_view name, std::string_view fallback) const;
  const Tensor& get_tensor(std::string_view name) const;
  /// An int attribute that holds ONNX's number for an element type.
  DType get_dtype(std::string_view name) const;
  DType get_dtype(std::string_view name, DType fallback) const { return has(name) ? get_dtype(name) : fallback; }
  std::span<const int64_t> get_ints(std::string_view name) const;
  std::span<const float> get_floats(std::string_view name) const;
  std::span<const std::string> get_strings(std::string_view name) const;
};

/// "Conv", or "com.microsoft.Gelu".
std::string to_string(const Operation& operation);

}  // namespace tenspeed
