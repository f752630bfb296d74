// DequantizePacked: the block formats of GGUF files.

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/minifloat.h"
#include "ops/registry.h"
#include "ops/support/codebooks.h"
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
  uint32_t long_word(int at) const { return word(at) | word(at + 2) << 16; }
  float single(int at) const { return std::bit_cast<float>(long_word(at)); }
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

// The IQ formats pick a point of a grid for every 8 or 4 elements. Most keep the signs apart, eight to a byte.

float with_sign(float magnitude, uint32_t signs, int i) { return (signs >> i % 8 & 1) != 0 ? -magnitude : magnitude; }

/// Seven stored signs, and an eighth that makes the number of negative ones even.
uint32_t even_signs(uint32_t bits) { return (bits & 127) | std::popcount(bits & 127) % 2 << 7; }

float iq2(Block b, int i, uint16_t point, uint32_t factor, uint32_t signs) {
  constexpr int kLevels[] = {8, 25, 43};
  const float scale = b.half(0) * (static_cast<float>(factor) + 0.5F) / 4;
  return with_sign(times(scale, kLevels[point >> i % 8 * 2 & 3]), signs, i);
}

float iq2_xxs(Block b, int i) {
  const int at = 2 + i / 32 * 8;
  const uint32_t rest = b.long_word(at + 4);
  return iq2(b, i, kIq2XxsGrid[b.bytes[at + i / 8 % 4]], rest >> 28, even_signs(rest >> i / 8 % 4 * 7));
}

float iq2_xs(Block b, int i) {
  const uint32_t code = b.word(2 + i / 8 * 2);
  return iq2(b, i, kIq2XsGrid[code & 511], b.field(66, 4, 1, i / 16), even_signs(code >> 9));
}

float iq2_s(Block b, int i) {
  const uint16_t point = kIq2SGrid[b.field(66, 2, 1, i / 8) << 8 | b.bytes[2 + i / 8]];
  return iq2(b, i, point, b.field(74, 4, 1, i / 16), b.bytes[34 + i / 8]);
}

float iq3_xxs(Block b, int i) {
  constexpr int kLevels[] = {4, 12, 20, 28, 36, 44, 52, 62};
  const uint32_t rest = b.long_word(66 + i / 32 * 4);
  const float scale = b.half(0) * (static_cast<float>(rest >> 28) + 0.5F) / 2;
  const int level = kLevels[kIq3XxsGrid[b.bytes[2 + i / 4]] >> i % 4 * 3 & 7];
  return with_sign(times(scale, level), even_signs(rest >> i / 8 % 4 * 7), i);
}

float iq3_s(Block b, int i) {
  const uint16_t point = kIq3SGrid[b.field(66, 1, 1, i / 4) << 8 | b.bytes[2 + i / 4]];
  const float scale = times(b.half(0), 2 * b.field(106, 4, 1, i / 32) + 1);
  return with_sign(times(scale, 2 * (point >> i % 4 * 3 & 7) + 1), b.bytes[74 + i / 8], i);
}

/// The levels are -1, 0 and 1, all moved up or down by an eighth.
float iq1(float scale, uint32_t factor, uint32_t index, bool moves_down, int i) {
  const auto level = static_cast<float>((kIq1Grid[index] >> i % 8 * 2 & 3) - 1);
  return times(scale, static_cast<int>(factor & 7) * 2 + 1) * (level + (moves_down ? -0.125F : 0.125F));
}

float iq1_s(Block b, int i) {
  const uint32_t rest = b.word(34 + i / 32 * 2);
  return iq1(b.half(0), rest >> 12, (rest >> i / 8 % 4 * 3 & 7) << 8 | b.bytes[2 + i / 8], rest >> 15 != 0, i);
}

/// The block's scale is spread over the top 4 bits of the four words of factors.
float iq1_m(Block b, int i) {
  uint32_t scale = 0;
  for (int part = 0; part < 4; ++part) scale |= b.word(48 + 2 * part) >> 12 << 4 * part;
  const int rest = b.field(32, 4, 1, i / 8);
  const uint32_t factor = b.word(48 + i / 64 * 2) >> i / 16 % 4 * 3;
  return iq1(float16_to_float(scale), factor, (rest & 7) << 8 | b.bytes[i / 8], rest >= 8, i);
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
    {"gguf:iq1_s", 256, 50, iq1_s},
    {"gguf:iq1_m", 256, 56, iq1_m},
    {"gguf:iq2_xxs", 256, 66, iq2_xxs},
    {"gguf:iq2_xs", 256, 74, iq2_xs},
    {"gguf:iq2_s", 256, 82, iq2_s},
    {"gguf:iq3_xxs", 256, 98, iq3_xxs},
    {"gguf:iq3_s", 256, 110, iq3_s},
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
