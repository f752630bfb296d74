#include "formats/onnx/overrides.h"

#include "core/check.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/fields.h"

namespace tenspeed::onnx {
namespace {

void override_dimension(const std::map<std::string, int64_t>& sizes, const std::string& key, DeclaredDim& dim) {
  const auto found = sizes.find(key);
  if (key.empty() || found == sizes.end()) return;
  const int64_t size = found->second;
  require(size >= 0, "the override of dimension '{}' must not be negative, got {}", key, size);
  require(dim.size.value_or(size) == size, "dimension '{}' has the size {} already, got an override of {}", key,
          dim.size.value_or(0), size);
  dim = {.size = size};
}

}  // namespace

void override_dimensions(const Overrides& overrides, std::string_view message, DeclaredType& type) {
  if (!type.shape || (overrides.dimensions_by_name.empty() && overrides.dimensions_by_denotation.empty())) return;
  auto dim = type.shape->begin();
  Fields field(find_bytes(find_bytes(message, type_field::kTensor), tensor_type_field::kShape));
  while (dim != type.shape->end() && field.next()) {
    if (field.number() != shape_field::kDim) continue;
    override_dimension(overrides.dimensions_by_name, std::string(dim->name), *dim);
    override_dimension(overrides.dimensions_by_denotation,
                       std::string(find_bytes(field.bytes(), dim_field::kDenotation)), *dim);
    ++dim;
  }
}

}  // namespace tenspeed::onnx
