#include <gtest/gtest.h>

#include "core/check.h"
#include "core/convert.h"
#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

/// Whole numbers with a 127 in every span, which quantising leaves as they are.
Tensor exact_rows(ModelBuilder& m, int64_t rows, int64_t depth) {
  Tensor x = m.integers(DType::Float32, {rows, depth}, -127, 127);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (i % depth % 16 == 0) x.data<float>()[i] = m.coin() ? 127 : -127;
  }
  return x;
}

void block_product(ModelBuilder& m, int64_t level) {
  const int64_t bits = m.one_of({2, 4, 4, 8});
  const int64_t block = m.one_of({16, 32, 64, 256});
  const int64_t depth = m.one_of({5, 32, 100, 600});
  const int64_t columns = m.one_of({1, 17, 64, 150});
  const int64_t rows = m.one_of({1, 2, 3, 4, 15});
  const int64_t blocks = ceil_div(depth, block);
  const Tensor zeros = m.coin() ? m.integers(DType::UInt8, {columns * ceil_div(blocks * bits, 8)}, 0, 255)
                                : m.random({columns, blocks}, 4);
  m.output(m.op(
      "com.microsoft.MatMulNBits",
      {level == 4 ? m.input(exact_rows(m, rows, depth)) : strided_input(m, {1, rows, depth}),
       m.constant(m.integers(DType::UInt8, {columns, blocks, block * bits / 8}, 0, 255)), m.constant({columns, blocks}),
       m.coin() ? m.constant(zeros) : nullptr, nullptr, m.coin() ? m.constant({columns}) : nullptr},
      {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", block}, {"accuracy_level", level}}));
}

TEST(MatMulNBits, InFloats) {
  expect_like_plain("nbits_gemm", 48, [](ModelBuilder& m) { block_product(m, m.between(0, 3)); });
}

TEST(MatMulNBits, WithQuantisedRows) {
  expect_like_plain("nbits_gemm_int8", 64, [](ModelBuilder& m) { block_product(m, 4); });
}

TEST(HalfMatMul, EitherTypeWithAnyEpilogue) {
  expect_like_plain("half_gemm", 16, [](ModelBuilder& m) {
    const int64_t rows = m.one_of({1, 3, 4, 20});
    const int64_t depth = m.one_of({130, 600});
    const int64_t columns = m.one_of({128, 131});
    const bool transposed = m.coin();
    const Tensor halves = convert(m.random(transposed ? Shape{columns, depth} : Shape{depth, columns}, 0.05F),
                                  m.coin() ? DType::Float16 : DType::BFloat16);
    Edge* weights = m.op("Cast", {m.constant(halves)}, {{"to", int64_t{1}}});
    Edge* y = m.op("MatMul", {strided_input(m, {rows, depth}), transposed ? m.op("Transpose", {weights}) : weights});
    if (m.coin()) y = m.op("Add", {y, m.constant({columns})});
    m.output(any_activation(m, m.coin() ? m.op("Add", {y, m.input({rows, columns})}) : y));
  });
}

TEST(GroupQueryAttention, AnyOptionsAndLengths) {
  expect_like_plain("grouped_attention", 64, [](ModelBuilder& m) {
    const int64_t batch = m.between(1, 2);
    const int64_t shared = m.between(1, 2);
    const int64_t heads = shared * m.one_of({1, 3, 4});
    const int64_t depth = m.one_of({8, 20, 64});
    const int64_t tokens = m.one_of({1, 1, 2, 30});
    const int64_t cached = m.one_of({0, 5, 90});
    const int64_t total = cached + tokens;
    const int64_t past = cached + (m.coin() ? tokens + 3 : 0);
    Attributes attributes{{"num_heads", heads}, {"kv_num_heads", shared}};
    std::vector<Edge*> inputs(16);
    if (m.coin()) {
      inputs[0] = strided_input(m, {batch, tokens, (heads + 2 * shared) * depth});
    } else {
      for (size_t i = 0; i < 3; ++i) inputs[i] = strided_input(m, {batch, tokens, (i == 0 ? heads : shared) * depth});
    }
    for (size_t i = 3; i < 5 && past > 0; ++i) inputs[i] = m.input({batch, shared, past, depth});
    inputs[5] = m.input(m.integers(DType::Int32, {batch}, m.coin() ? -1 : total - 1, total - 1));
    inputs[6] = m.input(Tensor::scalar(static_cast<int32_t>(total)));
    if (m.coin()) {
      const Shape table{total + 4, m.coin() ? depth / 2 : 2};
      for (const size_t i : {7, 8}) inputs[i] = m.constant(table, 0.7F);
      if (m.coin()) inputs[9] = m.input(m.integers(DType::Int64, {batch, tokens}, 0, 4));
      attributes.insert(attributes.end(), {{"do_rotary", int64_t{1}}, {"rotary_interleaved", m.between(0, 1)}});
    }
    const auto sometimes = [&] { return m.between(0, 3) == 0; };
    if (sometimes()) inputs[10] = m.input({m.coin() ? batch : 1, m.coin() ? heads : 1, tokens, total});
    if (sometimes()) inputs[11] = m.constant({heads});
    if (sometimes()) inputs[14] = inputs[15] = m.constant({depth});
    if (sometimes()) attributes.emplace_back("softcap", 2.0F);
    if (sometimes()) attributes.emplace_back("smooth_softmax", int64_t{1});
    if (sometimes())
      attributes.emplace_back(m.coin() ? Attributes::value_type{"causal", int64_t{0}}
                                       : Attributes::value_type{"local_window_size", m.one_of({3, 70})});
    for (Edge* output : m.op("com.microsoft.GroupQueryAttention", inputs, attributes, 3)) m.output(output);
  });
}

}  // namespace
}  // namespace tenspeed::testing
