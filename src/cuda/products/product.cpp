#include "cuda/products/product.h"

#include "cuda/lowering/recipe.h"
#include "ops/fused.h"

namespace tenspeed::cuda {

int64_t Product::rows() const { return convolution ? c.size() / c.shape[1] : c.shape[c.rank() - 2]; }
int64_t Product::columns() const { return convolution ? c.shape[1] / convolution->groups : c.shape.back(); }
int64_t Product::batches() const { return convolution ? convolution->groups : product(c.shape, 0, c.rank() - 2); }

int64_t Product::depth() const {
  return convolution ? a.shape[1] / convolution->groups * element_count(convolution->window.kernel) : a.shape.back();
}

std::string to_string(const Product& product) {
  std::string text = to_string(product.a.dtype);
  for (const Array* array : {&product.a, &product.b, &product.c, &product.bias, &product.residual}) {
    text += array->present() ? format(" {}{}@{}", array->shape, array->strides, int{array->alignment}) : " -";
  }
  const Epilogue& epilogue = product.epilogue;
  text += format(" then {} {} {}", epilogue.activation, epilogue.residual_last, product.moves());
  if (!product.convolution) return text;
  const auto& [window, groups, is_transposed] = *product.convolution;
  return text + format(" by {}{}{}{} in {} {}", window.strides, window.dilations, window.pads_begin, window.pads_end,
                       groups, is_transposed);
}

Epilogue epilogue_of(const Operation& operation) {
  const Activation activation = fused::get_activation(operation);
  return {static_cast<int>(activation.kind), activation.alpha, activation.beta,
          operation.get_bool(fused::kResidualLast)};
}

Launch epilogue_launch(CudaDevice& device, const Product& product) {
  return Map(device, product.c.shape)
      .result(product.c)
      .value(product.c)
      .value(product.bias)
      .value(product.residual)
      .epilogue(product.epilogue)
      .launch(
          "float sum[] = {x1};\nconst float bias[] = {x2}, residual[] = {x3};\nfinish(a.epilogue, sum, bias, "
          "residual);\n"
          "y = sum[0];");
}

bool may_use_tensor_cores(const CudaDevice& device, DType dtype) {
  if (dtype == DType::Float16) return true;
  return device.gpu().has_bfloat16_and_tf32() && (dtype == DType::BFloat16 || device.options().uses_tf32);
}

void need_product_types(const Node& node, size_t input_count) {
  need_float(node.output());
  for (size_t i = 0; i < input_count; ++i) {
    need(node.input(i) == nullptr || node.input(i)->type.dtype == node.output()->type.dtype,
         "its inputs differ in type");
  }
}

}  // namespace tenspeed::cuda
