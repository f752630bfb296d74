#include <gtest/gtest.h>

#include <cmath>

#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

float unit_scale(int64_t depth) { return 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1))); }

TEST(MatMul, ConstantWeightsWithAnyEpilogue) {
  expect_like_plain("gemm", 80, [](ModelBuilder& m) {
    const int64_t depth = m.one_of({0, 1, 3, 16, 61, 900});
    const int64_t columns = m.one_of({1, 7, 16, 33, 64, 100, 300});
    Shape rows(m.between(0, 2), m.between(1, 3));
    if (!rows.empty()) rows.back() = m.between(1, depth > 100 ? 20 : 160);
    Shape input = rows;
    input.push_back(depth);
    rows.push_back(columns);
    Edge* y = m.op("MatMul", {strided_input(m, input), m.constant({depth, columns}, unit_scale(depth))});
    if (m.coin()) y = m.op("Add", {y, m.constant({columns})});
    const int64_t residual = m.between(0, 4);
    if (m.between(0, 4) == 0) rows.insert(rows.begin(), 2);
    if (residual == 0) y = m.op("Add", {y, strided_input(m, rows)});
    y = any_activation(m, y);
    m.output(residual == 1 ? m.op("Add", {y, strided_input(m, rows)}) : y);
  });
}

TEST(MatMul, WideEnoughToPackItsRows) {
  expect_like_plain("gemm", 10, [](ModelBuilder& m) {
    const int64_t depth = m.one_of({128, 200, 808});
    Edge* x = strided_input(m, {m.between(24, depth > 200 ? 40 : 300), depth});
    m.output(any_activation(m, m.op("MatMul", {x, m.constant({depth, m.between(256, 290)}, unit_scale(depth))})));
  });
}

TEST(MatMul, ThroughRowsThatThePlannerSpacesOut) {
  expect_like_plain("gemm", 6, [](ModelBuilder& m) {
    Edge* wide =
        any_activation(m, m.op("MatMul", {m.input({m.between(1, 2), m.between(1, 9), 8}), m.constant({8, 512})}));
    if (m.coin()) wide = m.op("LayerNormalization", {wide, m.constant({512})});
    m.output(m.op("MatMul", {wide, m.constant({512, 5}, unit_scale(512))}));
  });
}

TEST(MatMul, GemmInEveryForm) {
  expect_like_plain("gemm", 60, [](ModelBuilder& m) {
    const int64_t rows = m.between(1, 20);
    const int64_t depth = m.between(1, 70);
    const int64_t columns = m.between(1, 70);
    const int64_t trans_a = m.one_of({0, 0, 0, 1});
    const int64_t trans_b = m.between(0, 1);
    const Tensor b = m.random(trans_b == 1 ? Shape{columns, depth} : Shape{depth, columns}, unit_scale(depth));
    const Shape biases[] = {{}, {columns}, {columns}, {1, columns}, {rows, 1}, {rows, columns}};
    const Tensor c = m.random(biases[m.between(0, 5)]);
    std::vector<Edge*> operands{m.input(trans_a == 1 ? Shape{depth, rows} : Shape{rows, depth}),
                                m.between(0, 3) == 0 ? m.input(b) : m.constant(b)};
    if (m.between(0, 3) > 0) operands.push_back(m.between(0, 3) == 0 ? m.input(c) : m.constant(c));
    const float alpha = m.between(0, 5) == 0 ? 0.5F : 1;
    const float beta = m.between(0, 5) == 0 ? -2.0F : 1;
    m.output(m.op("Gemm", operands, {{"transA", trans_a}, {"transB", trans_b}, {"alpha", alpha}, {"beta", beta}}));
  });
}

TEST(MatMul, BroadcastBatchesOfAnyStrides) {
  expect_like_plain("batched_gemm", 60, [](ModelBuilder& m) {
    const Shape batches[] = {{}, {1}, {3}, {2, 1}, {2, 3}};
    const int64_t depth = m.one_of({0, 1, 9, 40, 500});
    Shape a = batches[m.between(0, 4)];
    Shape b = batches[m.between(0, 4)];
    if (!a.empty() || m.between(0, 4) > 0) a.push_back(m.between(1, depth > 100 ? 10 : 160));
    a.push_back(depth);
    b.push_back(depth);
    if (b.size() > 1 || m.between(0, 4) > 0) b.push_back(m.one_of({1, 5, 16, 37, 270}));
    m.output(m.op("MatMul", {strided_input(m, a), strided_input(m, b)}));
  });
}

TEST(Recurrent, LstmAndGruWithAnyInputs) {
  expect_like_plain("recurrent", 48, [](ModelBuilder& m) {
    const bool is_lstm = m.coin();
    const std::string names[] = {"forward", "reverse", "bidirectional"};
    const int64_t direction = m.between(0, 2);
    const int64_t directions = direction == 2 ? 2 : 1;
    const int64_t steps = m.between(0, 9);
    const int64_t batch = m.one_of({1, 2, 7});
    const int64_t depth = m.between(1, 20);
    const int64_t size = m.one_of({1, 8, 37});
    const int64_t width = size * (is_lstm ? 4 : 3);
    std::vector<int32_t> lengths(batch);
    for (int32_t& length : lengths) length = static_cast<int32_t>(m.between(0, steps));
    std::vector<Edge*> operands{m.input({steps, batch, depth}),
                                m.constant({directions, width, depth}, 0.3F),
                                m.constant({directions, width, size}, 0.3F),
                                m.coin() ? m.constant({directions, 2 * width}) : nullptr,
                                m.coin() ? m.input(Tensor::of<int32_t>({batch}, lengths)) : nullptr,
                                m.coin() ? m.input({directions, batch, size}) : nullptr};
    Attributes attributes{{"direction", names[direction]}, {"hidden_size", size}};
    if (is_lstm && m.coin()) operands.push_back(m.input({directions, batch, size}));
    if (!is_lstm) attributes.emplace_back("linear_before_reset", m.between(0, 1));
    for (Edge* output : m.op(is_lstm ? "LSTM" : "GRU", operands, attributes, is_lstm ? 3 : 2)) m.output(output);
  });
}

TEST(Attention, RowsThatAreWhollyHidden) {
  expect_like_plain("softmax", 2, [](ModelBuilder& m) {
    Edge* scores = m.input(Tensor::of<float>({2, 37}, std::vector<float>(74, -INFINITY)));
    m.output(m.op("Softmax", {scores}));
    m.output(m.op("ReduceMax", {scores, m.ints({-1})}));
  });
}

TEST(Attention, AnyMasksAndStrides) {
  expect_like_plain("attention", 60, [](ModelBuilder& m) {
    const int64_t batch = m.between(1, 2);
    const int64_t heads = m.between(1, 3);
    const int64_t shared_heads = m.coin() ? heads : 1;
    const int64_t queries = m.one_of({1, 5, 37, 100});
    const int64_t keys = m.one_of({1, 8, 37, queries > 50 ? 70 : 420});
    const int64_t depth = m.one_of({1, 8, 20});
    Edge* scores = m.op("MatMul", {strided_input(m, {batch, heads, queries, depth}),
                                   strided_input(m, {batch, shared_heads, depth, keys})});
    if (m.coin()) scores = m.op("Mul", {scores, m.scalar(unit_scale(depth))});
    const Shape masks[] = {{batch, 1, 1, keys}, {queries, keys}, {batch, heads, queries, keys}, {queries, 1}};
    const bool hides_whole_rows = m.between(0, 2) == 0;
    if (m.coin()) {
      Edge* keep = m.op("Greater", {m.input(masks[m.between(0, 3)]), m.scalar(-0.5F)});
      Edge* fill = m.scalar(hides_whole_rows ? -INFINITY : -1e4F);
      scores = m.coin() ? m.op("Where", {keep, scores, fill}) : m.op("Where", {keep, fill, scores});
    } else if (m.coin()) {
      scores = m.op("Add", {scores, strided_input(m, masks[m.between(0, 3)])});
    }
    Edge* weights = m.op("Softmax", {scores});
    if (m.coin()) weights = m.op("Where", {m.op("IsNaN", {weights}), m.scalar(0), weights});
    Edge* y = m.op("MatMul", {weights, strided_input(m, {batch, shared_heads, keys, m.one_of({3, 16, 40})})});
    m.output(m.coin() ? y : m.op("Transpose", {y}, {{"perm", Ints{0, 2, 1, 3}}}));
  });
}

}  // namespace
}  // namespace tenspeed::testing
