// DequantizePacked: the block formats of GGUF files, but for those that need a large codebook (IQ1, IQ2 and IQ3).

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/minifloat.h"
#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

/// Reads the fields of one block. `at` is always an offset in bytes.
struct Block {
  const uint8_t* bytes;

  /// Value `i` of an array of `bits`-wide values. Each `lanes` bytes hold `lanes` values in their lowest bits, the next
  /// `lanes` values above those, and so on.
  int field(int at, int bits, int lanes, int i) const {
    const int per_group = lanes * 8 / bits;
    return bytes[at + i / per_group * lanes + i % lanes] >> (i % per_group / lanes * bits) & ((1 << bits) - 1);
  }
  int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }
  uint32_t word(int at) const { return bytes[at] | bytes[at + 1] << 8; }
  float single(int at) const { return std::bit_cast<float>(word(at) | word(at + 2) << 16); }
  float half(int at) const { return float16_to_float(word(at)); }
};

float times(float scale, int code) { return scale * static_cast<float>(code); }

int five_bits(Block b, int at, int i) { return b.field(at, 1, 1, i) << 4 | b.field(at + 4, 4, 16, i); }

int nonlinear_level(int code) {
  constexpr int kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return kLevels[code];
}

/// Twice the value of a 4-bit float.
int doubled_fp4(int code) {
  constexpr int kMagnitudes[] = {0, 1, 2, 3, 4, 6, 8, 12};
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

float q2_k(Block b, int i) {
  const int factors = b.bytes[i / 16];
  return times(times(b.half(80), factors & 15), b.field(16, 2, 32, i)) - times(b.half(82), factors >> 4);
}

float q3_k(Block b, int i) {
  const int factor = (b.field(104, 2, 4, i / 16) << 4 | b.field(96, 4, 8, i / 16)) - 32;
  return times(times(b.half(108), factor), (b.field(0, 1, 32, i) << 2 | b.field(32, 2, 32, i)) - 4);
}

/// Q4_K and Q5_K have a 6-bit scale and minimum for every 32 codes.
float scale_and_shift(Block b, int i, int code) {
  const int group = i / 32;
  const auto six_bits = [&](int kind) {
    const int shared = b.bytes[4 + 4 * kind + group % 4];
    return group < 4 ? shared & 63 : shared >> 6 << 4 | b.field(12, 4, 4, 4 * kind + group % 4);
  };
  return times(times(b.half(0), six_bits(0)), code) - times(b.half(2), six_bits(1));
}

float q6_k(Block b, int i) {
  return times(times(b.half(208), b.signed_byte(192 + i / 16)),
               (b.field(128, 2, 32, i) << 4 | b.field(0, 4, 64, i)) - 32);
}

float iq4_xs(Block b, int i) {
  const int factor = (b.field(2, 2, 1, i / 32) << 4 | b.field(4, 4, 1, i / 32)) - 32;
  return times(times(b.half(0), factor), nonlinear_level(b.field(8, 4, 16, i)));
}

/// A byte is a fraction of 256 whose first five base-3 digits are codes. They come in runs of 32, 16 and 4 bytes.
float tq1_0(Block b, int i) {
  constexpr int kPowersOfThree[] = {1, 3, 9, 27, 81};
  int at = 0;
  int lanes = 32;
  for (; i >= 5 * lanes; lanes = lanes == 32 ? 16 : 4) {
    i -= 5 * lanes;
    at += lanes;
  }
  return times(b.half(52), b.bytes[at + i % lanes] * kPowersOfThree[i / lanes] % 256 * 3 / 256 - 1);
}

float nvfp4(Block b, int i) {
  const int scale = b.bytes[i / 16] == 127 ? 0 : b.bytes[i / 16];
  const int exponent = scale >> 3 & 15;
  const auto significand = static_cast<float>(scale % 8 + (exponent > 0 ? 8 : 0));
  return times(std::ldexp(significand, std::max(exponent, 1) - 11), doubled_fp4(b.field(4, 4, 8, i)));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  float (*decode)(Block, int element);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Block b, int i) { return times(b.half(0), 2 * b.field(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](Block b, int i) { return times(b.half(0), b.field(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](Block b, int i) { return times(b.half(0), b.field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b, int i) { return times(b.half(0), b.field(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](Block b, int i) { return times(b.half(0), five_bits(b, 2, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](Block b, int i) { return times(b.half(0), five_bits(b, 4, i)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](Block b, int i) { return times(b.half(0), b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, [](Block b, int i) { return times(b.half(0), b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](Block b, int i) { return scale_and_shift(b, i, b.field(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176,
     [](Block b, int i) { return scale_and_shift(b, i, b.field(16, 1, 32, i) << 4 | b.field(48, 4, 32, i)); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](Block b, int i) { return times(b.single(0), b.signed_byte(4 + i)); }},
    {"gguf:iq4_nl", 32, 18, [](Block b, int i) { return times(b.half(0), nonlinear_level(b.field(2, 4, 16, i))); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](Block b, int i) { return times(b.half(64), b.field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](Block b, int i) { return times(std::ldexp(1.0F, b.bytes[0] - 128), doubled_fp4(b.field(1, 4, 16, i))); }},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

const Format& format_of(const Operation& op) {
  const std::string_view name = op.get_string("format");
  const Format* found = std::ranges::find(kFormats, name, &Format::name);
  if (found == std::end(kFormats)) fail(ErrorCode::NotImplemented, "the format '{}' is not implemented", name);
  return *found;
}

void packed_types(Inference& node) { node.set_dtype(0, node.op.get_dtype("output_dtype", DType::Float32)); }

void packed_shapes(Inference& node) {
  const Format& packing = format_of(node.op);
  const DType result = node.output(0).dtype;
  require(is_floating(result) && bit_width(result) >= 16, "output_dtype must be a float of 16 bits or more, got {}",
          result);
  const std::span<const int64_t> given = node.op.get_ints("shape");
  const Shape shape(given.begin(), given.end());
  require(!shape.empty() && shape.back() % packing.elements == 0, "the last size must be a multiple of {}, got {}",
          packing.elements, shape);
  expect_dtype(node, 0, "the input", {DType::UInt8});
  expect_dims(node, 0, "the input", {element_count(shape) / packing.elements * packing.bytes});
  node.set_dims(0, to_dims(shape));
}

void dequantize_packed(Call& call) {
  const Format& packing = format_of(call.op);
  const uint8_t* bytes = call.input(0).data<uint8_t>();
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    T* y = call.output().data<T>();
    for (int64_t at = 0; at < call.input(0).size(); at += packing.bytes) {
      for (int i = 0; i < packing.elements; ++i) *y++ = packing.decode({bytes + at}, i);
    }
  });
}

}  // namespace

void register_packed_weights(OpRegistry& ops) {
  ops.add("DequantizePacked", {.since = 29,
                               .attributes = "format output_dtype shape",
                               .types = packed_types,
                               .shapes = packed_shapes,
                               .compute = dequantize_packed,
                               .widen = true});
}

}  // namespace tenspeed
