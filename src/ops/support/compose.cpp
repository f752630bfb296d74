#include "ops/support/compose.h"

#include "core/convert.h"
#include "ops/evaluate.h"

namespace tenspeed {

std::vector<Value> run_standard(std::string_view type, std::initializer_list<Tensor> inputs, AttributeList attributes,
                                size_t output_count) {
  const std::vector<Value> values(inputs.begin(), inputs.end());
  std::vector<const Value*> given;
  given.reserve(values.size());
  for (const Value& value : values) given.push_back(value.dtype() == DType::Undefined ? nullptr : &value);
  return evaluate({"", std::string(type), 23, std::move(attributes)}, given, output_count);
}

Tensor standard(std::string_view type, std::initializer_list<Tensor> inputs, AttributeList attributes) {
  return run_standard(type, inputs, std::move(attributes), 1)[0].tensor();
}

Tensor add_optional(const Tensor& x, const Tensor* addend) {
  return addend != nullptr ? standard("Add", {x, *addend}) : x;
}

Tensor scale_by(const Tensor& x, float factor) {
  return standard("Mul", {x, convert(Tensor::scalar(factor), x.dtype())});
}

}  // namespace tenspeed
