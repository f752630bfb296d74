#include "tenspeed/value.h"

#include "core/check.h"
#include "core/maps.h"

namespace tenspeed {

Value Value::sequence(DType dtype, std::vector<Value> items) {
  Value value;
  value.kind_ = ValueKind::Sequence;
  value.item_dtype_ = dtype;
  value.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  return value;
}

// A map keeps its keys as its one item, so that maps can share them, and its values as its tensor.
Value Value::map(Tensor keys, Tensor values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(), "a map needs one value for each key, got {} and {}", keys,
          values);
  Value value = sequence(values.dtype(), {std::move(keys)});
  value.kind_ = ValueKind::Map;
  value.tensor_ = std::move(values);
  return value;
}

Value with_values(Value map, Tensor values) {
  auto& own = const_cast<Tensor&>(map.map_values());
  require(values.dtype() == own.dtype() && values.shape() == own.shape(), "expected {}, got {}", own, values);
  own = std::move(values);
  return map;
}

const std::vector<Value>& Value::items() const {
  if (kind_ != ValueKind::Sequence) throw_wrong_kind("a sequence");
  return *items_;
}

const Tensor& Value::map_keys() const {
  if (kind_ != ValueKind::Map) throw_wrong_kind("a map");
  return items_->front().tensor();
}

const Tensor& Value::map_values() const {
  if (kind_ != ValueKind::Map) throw_wrong_kind("a map");
  return tensor_;
}

Value Value::clone() const {
  if (is_tensor()) return tensor_.clone();
  Value copy = *this;
  if (kind_ == ValueKind::Map) copy.tensor_ = tensor_.clone();
  if (items_) {
    std::vector<Value> items;
    items.reserve(items_->size());
    for (const Value& item : *items_) items.push_back(item.clone());
    copy.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  }
  return copy;
}

void Value::throw_wrong_kind(const char* wanted) const {
  fail(ErrorCode::InvalidArgument, "expected {}, got {}", wanted, *this);
}

std::string to_string(const Value& value) {
  switch (value.kind()) {
    case ValueKind::Tensor:
      return to_string(value.tensor());
    case ValueKind::Sequence:
      return format("a sequence of {} items", value.items().size());
    case ValueKind::Map:
      return format("a map from {} to {}", value.map_keys().dtype(), value.dtype());
    case ValueKind::None:
      break;
  }
  return "none";
}

}  // namespace tenspeed
