#include "ops/support/modified_attention.h"

#include <cmath>

#include "core/check.h"
#include "core/convert.h"
#include "ops/support/compose.h"

namespace tenspeed {
namespace {

bool is_wide_float(DType dtype) { return is_floating(dtype) && bit_width(dtype) >= 16; }

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  require(is_wide_float(query.dtype()) && key.dtype() == query.dtype() && value.dtype() == query.dtype() &&
              query.rank() == 4 && key.rank() == 4 && value.rank() == 4,
          "Q, K and V must be floats of one type and of rank 4, got {}, {} and {}", query, key, value);
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const Shape& v = value.shape();
  require(q[0] == k[0] && q[3] == k[3], "Q and K must agree in batch and head size, got {} and {}", q, k);
  require(k[0] == v[0] && k[1] == v[1] && k[2] == v[2], "K and V may differ only in head size, got {} and {}", k, v);
  require(k[1] > 0 && q[1] % k[1] == 0, "the query heads must be a multiple of the {} key heads, got {}", k[1], q[1]);
}

}  // namespace

DType score_type(const Operation& operation, DType input) {
  const bool is_narrow = input != DType::Float64 && input != DType::Undefined;
  return operation.get_dtype("softmax_precision", is_narrow ? DType::Float32 : input);
}

Tensor modified_attention(const Operation& operation, const Tensor& query, const Tensor& key, const Tensor& value,
                          const Modifier& modify) {
  check_operands(query, key, value);
  const DType precision = score_type(operation, query.dtype());
  require(is_wide_float(precision), "softmax_precision must be a float of 16 bits or more, got {}", precision);
  const DType wide = precision == DType::Float64 || query.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Shape& q = query.shape();
  // The query heads that share a key head are the rows of one matrix.
  const auto times = [&](const Tensor& x, const Tensor& shared) {
    const Shape grouped{q[0], key.shape()[1], q[1] / key.shape()[1] * q[2], x.shape()[3]};
    const Tensor y = standard("MatMul", {convert(x, wide).reshaped(grouped), convert(shared, wide)});
    return y.reshaped({q[0], q[1], q[2], shared.shape()[3]});
  };
  const auto modified = [&](std::string_view attribute, const Tensor& x) {
    Tensor y = modify(attribute, x);
    require(y.dtype() == x.dtype() && y.shape() == x.shape(), "{} must give {}, got {}", attribute, x, y);
    return y;
  };
  const double scale = operation.has("scale") ? operation.get_float("scale") : 1 / std::sqrt(static_cast<double>(q[3]));
  const Tensor products = times(query, standard("Transpose", {key}, {{"perm", std::vector<int64_t>{0, 1, 3, 2}}}));
  const Tensor scores = convert(standard("Mul", {products, convert(Tensor::scalar(scale), wide)}), precision);
  const Tensor probabilities = modified("prob_mod", standard("Softmax", {modified("score_mod", scores)}));
  return convert(times(probabilities, value), query.dtype());
}

}  // namespace tenspeed
