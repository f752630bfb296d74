// Layer normalisation of a sum.

#include <algorithm>

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"
#include "ops/support/scaled_product.h"

namespace tenspeed {
namespace {

constexpr size_t kSumOutput = 3;

AttributeList epsilon_of(const Operation& op) { return {{"epsilon", op.get_float("epsilon", 1e-12F)}}; }

void skip_norm_types(Inference& node) {
  node.set_dtype(1, DType::Float32);
  node.set_dtype(2, DType::Float32);
}

void skip_norm_shapes(Inference& node) {
  expect_same_floats(node);
  expect_least_rank(node, 0, "the input", 1);
  Dims dims = node.dims(0);
  expect_broadcasts_to(node, 1, "skip", dims);
  for (size_t i = 2; i < node.input_count(); ++i) expect_dims(node, i, "gamma, beta and bias", {dims.back()});
  node.set_dims(0, dims);
  node.set_dims(kSumOutput, dims);
  dims.back() = 1;
  node.set_dims(1, dims);
  node.set_dims(2, dims);
}

void skip_norm(Call& call) {
  const bool centred = call.op.type == "SkipLayerNormalization";
  const Tensor sum =
      add_optional(standard("Add", {call.input(0), call.input(1)}), call.optional_input(centred ? 4 : 3));
  std::vector<Value> results;
  if (centred) {
    results = run_standard("LayerNormalization", {sum, call.input(2), call.has_input(3) ? call.input(3) : Tensor()},
                           epsilon_of(call.op), 3);
  } else {
    results = run_standard("SimplifiedLayerNormalization", {sum, call.input(2)}, epsilon_of(call.op), 2);
    results.insert(results.begin() + 1, Tensor::zeros(DType::Float32, results[1].tensor().shape()));
  }
  results.emplace_back(sum);
  for (size_t i = 0; i < call.output_count(); ++i) convert_into(results[i].tensor(), call.output(i));
}

enum Input : uint8_t { kWords, kSegments, kWordTable, kPositionTable, kSegmentTable, kGamma, kBeta, kMask, kPositions };

// QEmbedLayerNormalization has no positions, but a scale and a zero point for each table, gamma and beta.
constexpr size_t kToScale = 6;
constexpr size_t kToZero = 11;

bool is_quantized(const Operation& op) { return op.type == "QEmbedLayerNormalization"; }

void embed_norm_types(Inference& node) {
  node.set_dtype(0, is_quantized(node.op) ? DType::Float32 : node.dtype(kWordTable));
  node.set_dtype(1, DType::Int32);
  node.set_dtype(2, node.dtype(kWordTable));
}

void check_table_types(const Inference& node) {
  require_same_dtype(node, kWordTable, kBeta);
  if (!is_quantized(node.op)) return expect_float(node, kWordTable, "word_embedding");
  for (size_t i = kWordTable; i <= kBeta; ++i) {
    if (!node.has_input(i)) continue;
    check_quantized(node, {i, i + kToScale, i + kToZero}, {1});
    expect_dtype(node, i + kToScale, "a scale", {DType::Float32});
  }
}

void embed_norm_shapes(Inference& node) {
  check_table_types(node);
  expect_rank(node, kWords, "input_ids", 2);
  expect_rank(node, kWordTable, "word_embedding", 2);
  require(node.has_input(kSegments) == node.has_input(kSegmentTable),
          "segment_ids and segment_embedding must be given together");
  const Dims& tokens = node.dims(kWords);
  const Dim& hidden = node.dims(kWordTable)[1];
  for (const size_t i : {kWords, kSegments, kMask}) expect_dtype(node, i, "ids and masks", {DType::Int32});
  for (const size_t i : {kSegments, kMask}) expect_dims(node, i, "segment_ids and mask", tokens);
  for (const size_t i : {kPositionTable, kSegmentTable}) expect_dims(node, i, "an embedding", {Dim::unknown(), hidden});
  for (const size_t i : {kGamma, kBeta}) expect_dims(node, i, "gamma and beta", {hidden});
  if (!is_quantized(node.op)) {
    expect_dtype(node, kPositions, "position_ids", {DType::Int32});
    expect_broadcasts_to(node, kPositions, "position_ids", tokens);
  }
  node.set_dims(0, {tokens[0], tokens[1], hidden});
  node.set_dims(1, {tokens[0]});
  node.set_dims(2, {tokens[0], tokens[1], hidden});
}

void embed_norm(Call& call) {
  const int64_t length = call.input(kWords).shape()[1];
  const auto real = [&](size_t input, const Tensor& values) {
    if (!is_quantized(call.op)) return values;
    const Quantized parts = read_quantized(call, {input, input + kToScale, input + kToZero});
    return standard("DequantizeLinear", {values, parts.scale, parts.zero});
  };
  const auto look_up = [&](size_t table, const Tensor& ids) {
    return real(table, standard("Gather", {call.input(table), ids}));
  };
  const Tensor positions =
      !is_quantized(call.op) && call.has_input(kPositions)
          ? call.input(kPositions)
          : standard("Range", {Tensor::scalar<int64_t>(0), Tensor::scalar(length), Tensor::scalar<int64_t>(1)});
  Tensor sum = standard("Add", {look_up(kWordTable, call.input(kWords)), look_up(kPositionTable, positions)});
  if (call.has_input(kSegments)) sum = standard("Add", {sum, look_up(kSegmentTable, call.input(kSegments))});
  convert_into(standard("LayerNormalization", {sum, real(kGamma, call.input(kGamma)), real(kBeta, call.input(kBeta))},
                        epsilon_of(call.op)),
               call.output());
  if (call.output_count() > 2) convert_into(sum, call.output(2));
  if (call.output_count() < 2) return;
  const std::span<int32_t> counts = call.output(1).span<int32_t>();
  std::ranges::fill(counts, 0);
  for (size_t i = 0; i < counts.size() && call.has_input(kMask); ++i) {
    counts[i] =
        static_cast<int32_t>(std::ranges::count(call.input(kMask).span<int32_t>().subspan(i * length, length), 1));
  }
}

}  // namespace

void register_fused_norms(OpRegistry& ops) {
  Schema skip{.domain = kContribDomain,
              .inputs = {3, 5},
              .outputs = {1, 4},
              .attributes = "epsilon",
              .types = skip_norm_types,
              .shapes = skip_norm_shapes,
              .compute = skip_norm,
              .widen = true};
  ops.add("SkipLayerNormalization", skip);
  skip.inputs = {3, 4};
  ops.add("SkipSimplifiedLayerNormalization", skip);
  ops.add("EmbedLayerNormalization", {.domain = kContribDomain,
                                      .inputs = {1, 9},
                                      .outputs = {1, 3},
                                      .attributes = "epsilon mask_index_type",
                                      .types = embed_norm_types,
                                      .shapes = embed_norm_shapes,
                                      .compute = embed_norm});
  ops.add("QEmbedLayerNormalization", {.domain = kContribDomain,
                                       .inputs = {1, 18},
                                       .outputs = {1, 2},
                                       .attributes = "epsilon",
                                       .types = embed_norm_types,
                                       .shapes = embed_norm_shapes,
                                       .compute = embed_norm});
}

}  // namespace tenspeed
