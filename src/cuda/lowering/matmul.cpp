#include <bit>

#include "cuda/engine/tuner.h"
#include "cuda/lowering/recipe.h"
#include "cuda/products/tiles.h"
#include "ops/fused.h"
#include "ops/schema.h"

namespace tenspeed::cuda {
namespace {

/// Of an array that satisfies Layout::Rows.
Array as_rows(const Array& array) {
  if (!array.present()) return array;
  return array.seen_as({product(array.shape, 0, array.rank() - 1), array.shape.back()},
                       {row_pitch(array.shape, array.strides), 1});
}

Layout rows_for_inputs(size_t input, Kernel::Inputs /*inputs*/) {
  return input == 0 || input == fused::kResidualInput ? Layout::Rows : Layout::Any;
}

/// Any rows times one matrix.
Product linear(const Operation& op, const Arrays& arrays) {
  const Array c = as_rows(arrays.output());
  return {.a = as_rows(arrays.input(0)),
          .b = op.get_bool("transB") ? arrays.input(1).transposed() : arrays.input(1),
          .c = c,
          .bias = along_axis(arrays.input(fused::kBiasInput), c.shape, 1),
          .residual = as_rows(arrays.input(fused::kResidualInput)),
          .epilogue = epilogue_of(op)};
}

bool fits_linear(bool is_transposed, Kernel::Inputs inputs, Operand& output) {
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  if (a.empty() || b.size() != 2 || a.back() != b[is_transposed ? 1 : 0]) return false;
  output = {inputs[0].dtype, a};
  const int64_t columns = output.shape.back() = b[is_transposed ? 0 : 1];
  for (size_t i = fused::kBiasInput; i < inputs.size() && i <= fused::kResidualInput; ++i) {
    const Operand& term = inputs[i];
    const bool is_row =
        term.size() == columns && term.rank() <= a.size() && (term.rank() == 0 || term.shape.back() == columns);
    if (term.present() && !(i == fused::kBiasInput ? is_row : term.shape == output.shape)) return false;
  }
  return true;
}

Product batched(const Operation& op, const Arrays& arrays) {
  Array a = arrays.input(0);
  Array b = arrays.input(1);
  if (b.rank() == 2) return linear(op, arrays);
  if (a.rank() == 1) a = a.seen_as({1, a.shape[0]}, {0, a.strides[0]});
  if (b.rank() == 1) b = b.seen_as({b.shape[0], 1}, {b.strides[0], 0});
  Shape batch(a.shape.begin(), a.shape.end() - 2);
  broadcast_into(batch, {b.shape.begin(), b.shape.end() - 2});
  const auto with_sides = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  const int64_t rows = a.shape[a.rank() - 2];
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  return {.a = a.broadcast_to(with_sides(rows, depth)),
          .b = b.broadcast_to(with_sides(depth, columns)),
          .c = arrays.output().reshaped(with_sides(rows, columns))};
}

Product general(const Operation& op, const Arrays& arrays) {
  const Array& c = arrays.output();
  Product product{.a = op.get_bool("transA") ? arrays.input(0).transposed() : arrays.input(0),
                  .b = op.get_bool("transB") ? arrays.input(1).transposed() : arrays.input(1),
                  .c = c,
                  .epilogue = {.scale = op.get_float("alpha", 1), .residual_scale = op.get_float("beta", 1)}};
  if (product.epilogue.residual_scale == 0 || !arrays.input(2).present()) return product;
  const Array term = arrays.input(2).broadcast_to(c.shape);
  (product.epilogue.residual_scale == 1 && term.strides[0] == 0 ? product.bias : product.residual) = term;
  return product;
}

Recipe block_weights(const Node& node, const Lowering& lowering) {
  enum Input : uint8_t { kScales = 2, kZeros, kGroups, kBias };
  const Operation& op = node.operation;
  need_float(node.input(0));
  need(node.input(kGroups) == nullptr, "it has no kernel for g_idx");
  need(node.input(1)->constant() != nullptr, "its weights are not constant");
  const auto prepare = [op, lowering, last = std::make_shared<LastTile>()](const Arrays& arrays) {
    const int64_t depth = op.get_int("K");
    const int64_t columns = op.get_int("N");
    const Array c = as_rows(arrays.output());
    const Product product{.a = as_rows(arrays.input(0)),
                          .b = arrays.input(1).seen_as({depth, columns}, {0, arrays.input(1).size() / columns}),
                          .c = c,
                          .bias = along_axis(arrays.input(kBias), c.shape, 1),
                          .packing = Packing{op.get_int("bits", 4), op.get_int("block_size"), arrays.input(kScales),
                                             arrays.input(kZeros)}};
    return quickest_tile_launch(lowering.device, product, *last);
  };
  const auto layout = [](size_t input, Kernel::Inputs /*inputs*/) { return input == 0 ? Layout::Rows : Layout::Dense; };
  return {"block_matmul", prepare, Layout::Rows, layout};
}

}  // namespace

std::optional<Recipe> lower_matmul(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (op.domain == kContribDomain && op.type == "MatMulNBits") return block_weights(node, lowering);
  if (!fused::is(op, fused::kMatMul) && !is_one_of(node, {"Gemm", "MatMul"})) return std::nullopt;
  need_product_types(node, fused::kResidualInput + 1);
  const auto describe = node.body ? linear : op.is("Gemm") ? general : batched;
  Recipe recipe{"matmul",
                [op, describe, &tuner = lowering.tuner, step = lowering.tuner.add_step(node)](const Arrays& arrays) {
                  return tuner.choose(describe(op, arrays), *step);
                },
                Layout::Dense};
  if (op.is("Gemm")) {
    const std::optional<Dims>& a = node.input(0)->type.dims;
    need(op.opset >= 7 && (op.opset < 29 || (a && a->size() == 2)), "it multiplies only matrices");
  } else if (op.is("MatMul")) {
    recipe.input_layout = [](size_t input, Kernel::Inputs inputs) {
      return inputs[1].rank() == 2 ? rows_for_inputs(input, inputs) : Layout::Any;
    };
  } else {
    recipe.output_layout = Layout::Rows;
    recipe.input_layout = rows_for_inputs;
    recipe.read_inputs = fused::kResidualInput + 1;
    recipe.accept = [is_transposed = op.get_bool("transB")](Kernel::Inputs inputs, Operand& output) {
      return fits_linear(is_transposed, inputs, output);
    };
  }
  return recipe;
}

}  // namespace tenspeed::cuda
