#include "session/check_feed.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed {
namespace {

bool fits(const DeclaredType& type, const Shape& shape) {
  if (!type.shape) return true;
  return std::ranges::equal(*type.shape, shape,
                            [](const DeclaredDim& dim, int64_t size) { return !dim.size || *dim.size == size; });
}

/// Shapes count only at the top: the items of a sequence often differ from what is declared for them.
bool fits(const DeclaredType& type, const Value& value, bool with_shape) {
  switch (type.kind) {
    case DeclaredType::Kind::Tensor:
      return value.is_tensor() && (value.dtype() == type.dtype || type.dtype == DType::Undefined) &&
             (!with_shape || fits(type, value.tensor().shape()));
    case DeclaredType::Kind::Sequence:
      return value.kind() == ValueKind::Sequence && std::ranges::all_of(value.items(), [&](const Value& item) {
               return !type.element || fits(*type.element, item, false);
             });
    case DeclaredType::Kind::Map:
      return value.kind() == ValueKind::Map && value.map_keys().dtype() == type.dtype &&
             (!type.element || fits(*type.element, value.map_values(), false));
    case DeclaredType::Kind::Optional:
      return value.is_none() || !type.element || fits(*type.element, value, false);
    case DeclaredType::Kind::Unknown:
      break;
  }
  return true;
}

std::string_view hint(const DeclaredType& type, const Value& value) {
  if (!value.is_tensor() || fits(type, value.tensor().shape())) return "";
  Shape shape = value.tensor().shape();
  if (shape.size() == 4 && fits(type, {shape[0], shape[3], shape[1], shape[2]})) return "; it looks channels-last";
  if (shape.size() == 4 && fits(type, {shape[0], shape[2], shape[3], shape[1]})) return "; it looks channels-first";
  shape.insert(shape.begin(), 1);
  return fits(type, shape) ? "; it seems to lack the batch axis" : "";
}

}  // namespace

void check_feed(const Port& port, const Value& value) {
  if (fits(port.type, value, true)) return;
  const bool has_items = value.kind() == ValueKind::Sequence && !value.items().empty();
  fail(ErrorCode::InvalidArgument, "input '{}' must be {}, got {}{}{}", port.name, port.type, value,
       has_items ? format(", the first {}", value.items()[0]) : "", hint(port.type, value));
}

}  // namespace tenspeed
