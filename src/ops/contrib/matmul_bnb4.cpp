// Weights in the 4-bit formats of bitsandbytes: a code for one of 16 levels, and a scale for each block.

#include <vector>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

constexpr float kLevels[2][16] = {
    // FP4: a sign, two bits of exponent and one of mantissa, over the largest value.
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F,
     -1.0F / 6, -0.25F},
    // NF4: quantiles of the normal distribution.
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F, 0.1609302F,
     0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

void bnb4_shapes(Inference& node) {
  const int64_t width = node.op.get_int("K");
  const int64_t height = node.op.get_int("N");
  require(width > 0 && height > 0, "K and N must be positive, got {} and {}", width, height);
  const int64_t block = node.op.get_int("block_size");
  require(block >= 16 && (block & (block - 1)) == 0, "block_size must be a power of two, 16 or more, got {}", block);
  const int64_t kind = node.op.get_int("quant_type");
  require(kind == 0 || kind == 1, "quant_type must be 0 or 1, got {}", kind);
  const int64_t count = checked_multiply(width, height);
  expect_dtype(node, 0, "A", {DType::Float32, DType::Float16, DType::BFloat16});
  expect_dtype(node, 1, "B", {DType::UInt8});
  expect_dtype(node, 2, "absmax", {node.dtype(0)});
  expect_dims(node, 1, "B", {ceil_div(count, 2)});
  expect_dims(node, 2, "absmax", {ceil_div(count, block)});
  node.set_dims(
      0, matmul_dims(node.dims(0), node.op.get_bool("transB", true) ? Dims{width, height} : Dims{height, width}));
}

/// Decodes a row of the [N, K] weights at a time.
void bnb4(Call& call) {
  const int64_t width = call.op.get_int("K");
  const int64_t height = call.op.get_int("N");
  const int64_t block = call.op.get_int("block_size");
  const float* levels = kLevels[call.op.get_int("quant_type")];
  const bool is_transposed = call.op.get_bool("transB", true);
  const auto* a = call.input(0).data<float>();
  const auto* codes = call.input(1).data<uint8_t>();
  const auto* scales = call.input(2).data<float>();
  auto* y = call.output().data<float>();
  const int64_t rows = call.output().size() / call.output().shape().back();
  fill_all(call.output());
  std::vector<float> weights(width);
  for (int64_t n = 0, at = 0; n < height; ++n) {
    for (float& weight : weights) {
      weight = levels[at % 2 == 0 ? codes[at / 2] >> 4 : codes[at / 2] & 15] * scales[at / block];
      ++at;
    }
    if (is_transposed) {
      add_product<float>({rows, width, 1}, {a, width}, {weights.data(), 1, width}, {y + n, height});
    } else {
      add_product<float>({rows, 1, width}, {a + n, height}, {weights.data(), width}, {y, width});
    }
  }
}

}  // namespace

void register_matmul_bnb4(OpRegistry& ops) {
  ops.add("MatMulBnb4", {.domain = kContribDomain,
                         .inputs = {3},
                         .attributes = "K N block_size quant_type training_mode transB",
                         .shapes = bnb4_shapes,
                         .compute = bnb4,
                         .widen = true});
}

}  // namespace tenspeed
