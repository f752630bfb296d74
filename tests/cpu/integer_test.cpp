// Scales are powers of two, so that the plain kernels are exact too and no value rounds the other way.

#include <gtest/gtest.h>

#include <cmath>

#include "core/convert.h"
#include "cpu/against_plain.h"

namespace tenspeed::testing {
namespace {

DType any_byte(ModelBuilder& m) { return m.coin() ? DType::UInt8 : DType::Int8; }

Tensor bytes(ModelBuilder& m, DType dtype, const Shape& shape) {
  return dtype == DType::UInt8 ? m.integers(dtype, shape, 0, 255) : m.integers(dtype, shape, -128, 127);
}

Tensor powers_of_two(ModelBuilder& m, const Shape& shape, int highest) {
  Tensor scales = m.integers(DType::Float32, shape, highest - 1, highest);
  for (float& scale : scales.span<float>()) scale = std::exp2(scale);
  return scales;
}

/// A scale and a zero point.
struct Grid {
  Grid(ModelBuilder& model, float step)
      : m(model), scale(m.scalar(step)), zero(m.constant(bytes(m, any_byte(m), {}))) {}

  Edge* quantize(Edge* x) const { return m.op("QuantizeLinear", {x, scale, zero}); }
  Edge* dequantize(Edge* x) const { return m.op("DequantizeLinear", {x, scale, zero}); }
  Edge* round(Edge* x) const { return dequantize(quantize(x)); }

  ModelBuilder& m;
  Edge* scale;
  Edge* zero;
};

Edge* rounded(ModelBuilder& m, Edge* x, int exponent = -5) {
  return Grid(m, std::exp2f(static_cast<float>(exponent))).round(x);
}

/// With a scale for each position along the axis, or one for all. The bias, if one is wanted, suits `rounded` inputs.
Edge* dequantized_weights(ModelBuilder& m, const Shape& shape, int64_t axis, Edge** bias = nullptr) {
  const DType dtype = any_byte(m);
  const Shape listed = m.coin() ? Shape{shape[axis]} : Shape{};
  const Tensor scales = powers_of_two(m, listed, -9);
  Edge* zeros = m.coin() ? m.constant(bytes(m, dtype, listed)) : nullptr;
  if (bias != nullptr && m.coin()) {
    Tensor own = scales.clone();
    const float factor = m.between(0, 3) > 0 ? 0x1p-5F : 0x1p-4F;
    for (float& scale : own.span<float>()) scale *= factor;
    *bias =
        m.op("DequantizeLinear", {m.constant(m.integers(DType::Int32, {shape[axis]}, -9000, 9000)), m.constant(own)},
             {{"axis", int64_t{0}}});
  }
  return m.op("DequantizeLinear", {m.constant(bytes(m, dtype, shape)), m.constant(scales), zeros}, {{"axis", axis}});
}

/// Any of the stages that an integer product can take.
void output_with_stages(ModelBuilder& m, Edge* y, const Shape& shape) {
  const int64_t residual = m.between(0, 3);
  if (residual == 0) y = m.op("Add", {y, rounded(m, strided_input(m, shape))});
  if (m.between(0, 2) == 0) y = m.op("Relu", {y});
  if (m.between(0, 4) == 0) return m.output(y);
  y = rounded(m, y, -4);
  if (residual == 1) y = rounded(m, m.op("Add", {y, rounded(m, strided_input(m, shape))}), -3);
  m.output(m.coin() ? rounded(m, m.op("LeakyRelu", {y}, {{"alpha", 0.25F}}), -4) : y);
}

struct ConvCase {
  ConvCase(ModelBuilder& m, bool is_depthwise) {
    const int64_t groups = is_depthwise ? m.one_of({2, 19, 64, 70}) : m.one_of({1, 1, 1, 3});
    const int64_t inputs = is_depthwise ? m.one_of({1, 1, 1, 2}) : m.one_of({1, 3, 8, 21});
    const int64_t outputs = is_depthwise ? inputs : m.one_of({1, 16, 35, 130});
    const int64_t axes = m.one_of({1, 2, 2, 2, is_depthwise ? 2 : 3});
    input = {m.between(1, 2), groups * inputs};
    weights = {groups * outputs, inputs};
    output = {input[0], weights[0]};
    Ints strides, dilations, pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      weights.push_back(m.one_of({1, 1, 2, 3, axes < 3 ? 5 : 1}));
      strides.push_back(m.one_of({1, 1, 2}));
      dilations.push_back(m.one_of({1, 1, 1, 2}));
      for (const int64_t side : {axis, axis + axes}) pads[side] = m.one_of({0, 0, weights.back() / 2, 3});
      const int64_t reach = (weights.back() - 1) * dilations.back() + 1;
      input.push_back(reach + m.between(0, axes == 1 ? 60 : axes == 3 ? 2 : is_depthwise ? 20 : 8));
      output.push_back((input.back() + pads[axis] + pads[axis + axes] - reach) / strides.back() + 1);
    }
    attributes = {{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Shape input, weights, output;
  Attributes attributes;
};

void quantized_conv(ModelBuilder& m, bool is_depthwise) {
  const ConvCase conv(m, is_depthwise);
  if (m.between(0, 3) > 0) {
    Edge* bias = nullptr;
    Edge* weights = dequantized_weights(m, conv.weights, 0, &bias);
    return output_with_stages(
        m, m.op("Conv", {rounded(m, strided_input(m, conv.input)), weights, bias}, conv.attributes), conv.output);
  }
  const DType x = any_byte(m);
  const DType w = any_byte(m);
  const Tensor zeros = bytes(m, w, m.coin() ? Shape{conv.weights[0]} : Shape{});
  m.output(m.op("ConvInteger",
                {m.input(bytes(m, x, conv.input)), m.constant(bytes(m, w, conv.weights)),
                 m.coin() ? m.input(bytes(m, x, {})) : nullptr, m.coin() ? m.input(zeros, true) : m.constant(zeros)},
                conv.attributes),
           DType::Int32);
}

TEST(IntegerConv, AnyWindowGroupsAndStages) {
  expect_like_plain("integer_conv", 60, [](ModelBuilder& m) { quantized_conv(m, false); });
}

TEST(IntegerConv, Depthwise) {
  expect_like_plain("integer_depthwise", 40, [](ModelBuilder& m) { quantized_conv(m, true); });
}

TEST(IntegerMatMul, ConstantWeightsWithAnyStages) {
  expect_like_plain("integer_gemm", 48, [](ModelBuilder& m) {
    const int64_t rows = m.one_of({1, 5, 26, 101});
    const int64_t depth = m.one_of({1, 7, 64, 258});
    const int64_t columns = m.one_of({1, 17, 64, 150});
    Edge* x = rounded(m, strided_input(m, {rows, depth}));
    Edge* bias = nullptr;
    if (m.coin())
      return output_with_stages(m, m.op("MatMul", {x, dequantized_weights(m, {depth, columns}, 1)}), {rows, columns});
    Edge* weights = dequantized_weights(m, {columns, depth}, m.one_of({0, 0, 0, 1}));
    if (m.coin()) bias = m.constant(m.integers(DType::Float32, {columns}, -3, 3));
    output_with_stages(m, m.op("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}}), {rows, columns});
  });
}

/// On AVX2, a high zero point has the rows centred, and none leaves them as they are.
void expect_exact_product(ModelBuilder& m, const Tensor& x, const Tensor& weights) {
  Edge* left = m.input(x);
  Edge* constant = m.constant(weights);
  m.output(m.op("MatMulInteger", {left, constant}), DType::Int32);
  m.output(m.op("MatMulInteger", {left, constant, m.constant(m.integers(DType::UInt8, {}, 100, 200))}), DType::Int32);
  m.output(m.op("MatMulInteger", {left, m.input(weights)}), DType::Int32);
  const std::vector<Value> expected = m.open(plain_options()).run(m.feed());
  for (const cpu::Kernels* kernels : kernels_under_test()) {
    const std::vector<Value> actual = m.open({.config = {{"tenspeed.isa", kernels->name}}}).run(m.feed());
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_TRUE(same_bits(actual[i], expected[i])) << kernels->name << " " << i;
  }
}

TEST(IntegerMatMul, SumsOfExtremeBytesAreExact) {
  ModelBuilder m;
  const Tensor weights = m.integers(DType::Int8, {9001, 70}, -128, -127);
  expect_exact_product(m, m.integers(DType::UInt8, {30, 9001}, 254, 255), weights);
}

// AVX2 sums in 16 bits where the rows are narrow enough, which uniform bytes never are.
TEST(IntegerMatMul, NarrowRowsWithOutliersAreExact) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    ModelBuilder m(seed);
    const int64_t depth = m.one_of({3, 16, 27, 100, 256});
    const int64_t centre = m.one_of({0, 20, 128, 255});
    const int64_t spread = m.one_of({2, 30, 60, 75});
    Tensor x = m.integers(DType::UInt8, {m.one_of({1, 2, 3, 4, 5, 6, 55}), depth},
                          std::max<int64_t>(centre - spread, 0), std::min<int64_t>(centre + spread, 255));
    for (uint8_t& byte : x.span<uint8_t>()) byte = m.between(0, 300) == 0 ? m.one_of({0, 1, 254, 255}) : byte;
    const int64_t largest = m.one_of({3, 60, 127});
    expect_exact_product(m, x, m.integers(DType::Int8, {depth, m.one_of({5, 16, 75})}, -largest - 1, largest));
  }
}

// The second row of each tile has one run of equal bytes, of every height, among bytes at the centre.
TEST(IntegerMatMul, SumsAtTheEdgeOf16BitsAreExact) {
  for (const int64_t run : {1, 2, 16, 32}) {
    for (const int64_t centre : {0, 128, 255}) {
      for (const int64_t weight : {-128, -41, 1, 127}) {
        SCOPED_TRACE(::testing::Message() << run << " bytes, centre " << centre << ", weight " << weight);
        ModelBuilder m;
        Tensor x = m.integers(DType::UInt8, {1536, 32}, centre, centre);
        for (int64_t height = 0; height < 256; ++height) {
          std::fill_n(x.data<uint8_t>() + (6 * height + 1) * 32, run, static_cast<uint8_t>(height));
        }
        Tensor weights = m.integers(DType::Int8, {32, 2}, 0, 0);
        std::fill_n(weights.data<int8_t>(), 2 * run, static_cast<int8_t>(weight));
        expect_exact_product(m, x, weights);
      }
    }
  }
}

TEST(IntegerMatMul, BatchesOfAnyStrides) {
  expect_like_plain("batched_integer_gemm", 24, [](ModelBuilder& m) {
    const int64_t rows = m.one_of({1, 7, 60});
    const int64_t depth = m.one_of({1, 6, 64});
    const int64_t columns = m.one_of({1, 20, 70});
    Edge* a = rounded(m, strided_input(m, {m.one_of({1, 2}), 3, rows, depth}));
    Edge* b = rounded(m, strided_input(m, {2, m.one_of({1, 3}), depth, columns}));
    output_with_stages(m, m.op("MatMul", {a, b}), {2, 3, rows, columns});
  });
}

TEST(DynamicQuantize, BeforeAProduct) {
  expect_like_plain("dynamic_quantize", 24, [](ModelBuilder& m) {
    const int64_t depth = m.one_of({1, 37, 300});
    const int64_t columns = m.one_of({3, 80});
    Edge* x = strided_input(m, {m.between(1, 3), m.one_of({1, 4, 50}), depth});
    const std::vector<Edge*> a = m.op("DynamicQuantizeLinear", {m.between(0, 3) == 0 ? m.op("Abs", {x}) : x}, {}, 3);
    const DType dtype = any_byte(m);
    const Shape listed = m.coin() ? Shape{columns} : Shape{};
    Edge* sums = m.op("MatMulInteger",
                      {a[0], m.constant(bytes(m, dtype, {depth, columns})), a[2], m.constant(bytes(m, dtype, listed))});
    Edge* scale = m.op("Mul", {a[1], m.constant(powers_of_two(m, listed, -9))});
    Edge* y = m.op("Mul", {m.op("Cast", {sums}, {{"to", int64_t{1}}}), scale});
    m.output(any_activation(m, m.op("Add", {y, m.constant({columns})})));
    m.output(a[0], DType::UInt8);
  });
}

TEST(Bytes, ChainsAndTablesOfAnyStrides) {
  expect_like_plain("lookup", 40, [](ModelBuilder& m) {
    const Shape shape{m.between(1, 3), m.one_of({1, 5, 70}), m.one_of({1, 33, 200})};
    const Grid grid(m, 0x1p-5F);
    Edge* stored = grid.quantize(strided_input(m, shape));
    Edge* x = grid.dequantize(stored);
    const Shape others[] = {shape, {shape[1], 1}, {shape[2]}, {}};
    m.output(
        rounded(m, m.op(m.coin() ? "Add" : "Mul", {x, rounded(m, strided_input(m, others[m.between(0, 3)]))}), -4));
    m.output(rounded(m, m.op("Mul", {x, rounded(m, m.op("Abs", {x}), -3)})));
    m.output(rounded(m, m.op("Concat", {x, rounded(m, m.op("Neg", {x}), -4)}, {{"axis", m.between(0, 2)}}), -4));
  });
}

TEST(Bytes, PoolsAndResize) {
  expect_like_plain("byte_pool", 40, [](ModelBuilder& m) {
    const Grid grid(m, 0x1p-5F);
    Edge* x =
        grid.round(strided_input(m, {m.between(1, 2), m.one_of({1, 7, 40, 100}), m.between(3, 9), m.between(3, 9)}));
    Attributes window{{"kernel_shape", Ints{m.between(2, 3), 3}},
                      {"strides", Ints{m.between(1, 2), 2}},
                      {"pads", Ints{m.between(0, 1), 1, 0, 1}},
                      {"ceil_mode", m.between(0, 1)}};
    m.output(grid.round(m.op("MaxPool", {x}, window)));
    m.output(grid.round(
        m.op("Resize", {x, nullptr, m.constant(Tensor::of<float>({4}, std::vector{1.0F, 1.0F, 2.0F, 1.5F}))})));
    // No average is a tie in this one.
    const Grid uneven(m, 0.0371937F);
    window.emplace_back("count_include_pad", m.between(0, 1));
    m.output(uneven.round(m.op("AveragePool", {x}, window)));
    m.output(uneven.round(m.coin() ? m.op("GlobalAveragePool", {x})
                                   : m.op("ReduceMean", {x, m.ints({-1, 2})}, {{"keepdims", m.between(0, 1)}})));
  });
}

TEST(DynamicQuantize, InAnLstm) {
  expect_like_plain("integer_recurrent", 24, [](ModelBuilder& m) {
    const std::string names[] = {"forward", "reverse", "bidirectional"};
    const int64_t direction = m.between(0, 2);
    const int64_t directions = direction == 2 ? 2 : 1;
    const int64_t steps = m.between(0, 4);
    const int64_t batch = m.one_of({1, 2, 7});
    const int64_t depth = m.between(1, 20);
    const int64_t size = m.one_of({1, 8, 37});
    const DType dtype = any_byte(m);
    std::vector<Edge*> operands{m.input({steps, batch, depth}),
                                m.constant(bytes(m, dtype, {directions, depth, 4 * size})),
                                m.constant(bytes(m, dtype, {directions, size, 4 * size})),
                                m.coin() ? m.constant({directions, 8 * size}) : nullptr,
                                m.coin() ? m.input(m.integers(DType::Int32, {batch}, 0, steps)) : nullptr,
                                m.coin() ? m.input({directions, batch, size}) : nullptr,
                                m.coin() ? m.input({directions, batch, size}) : nullptr,
                                nullptr};
    for (const Shape& listed : {Shape{directions}, m.coin() ? Shape{directions} : Shape{directions, 4 * size}}) {
      operands.push_back(m.constant(powers_of_two(m, listed, -9)));
      operands.push_back(m.constant(m.coin() ? bytes(m, dtype, listed) : Tensor::zeros(dtype, listed)));
    }
    const Attributes attributes{{"direction", names[direction]}, {"hidden_size", size}};
    for (Edge* output : m.op("com.microsoft.DynamicQuantizeLSTM", operands, attributes, 3)) m.output(output);
  });
}

}  // namespace
}  // namespace tenspeed::testing
