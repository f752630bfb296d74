#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenspeed/tensor.h"

namespace tenspeed {

enum class ValueKind : uint8_t { None, Tensor, Sequence, Map };

/// What flows through a model. An ONNX optional is None or what it holds. Copies share their contents.
/// An accessor for another kind than the value's throws.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : kind_(ValueKind::Tensor), tensor_(std::move(tensor)) {}
  /// `dtype` is that of the tensors it holds, which an empty sequence has too; Undefined for a sequence of maps.
  static Value sequence(DType dtype, std::vector<Value> items);
  /// Keys and values are vectors of one length.
  static Value map(Tensor keys, Tensor values);

  ValueKind kind() const { return kind_; }
  bool is_none() const { return kind_ == ValueKind::None; }
  bool is_tensor() const { return kind_ == ValueKind::Tensor; }
  /// Of the tensor, the sequence's tensors or the map's values.
  DType dtype() const { return kind_ == ValueKind::Tensor ? tensor_.dtype() : item_dtype_; }

  Tensor& tensor() {
    if (!is_tensor()) throw_wrong_kind("a tensor");
    return tensor_;
  }
  const Tensor& tensor() const { return const_cast<Value*>(this)->tensor(); }
  const std::vector<Value>& items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

  /// A copy that shares nothing.
  Value clone() const;

 private:
  [[noreturn]] void throw_wrong_kind(const char* wanted) const;

  ValueKind kind_ = ValueKind::None;
  DType item_dtype_ = DType::Undefined;
  Tensor tensor_;
  std::shared_ptr<const std::vector<Value>> items_;
};

std::string to_string(const Value& value);

}  // namespace tenspeed
