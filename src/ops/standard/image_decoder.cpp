#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/image.h"

namespace tenspeed {
namespace {

enum class PixelFormat : uint8_t { Rgb, Bgr, Grayscale };

PixelFormat pixel_format(const Operation& op) {
  return get_choice<PixelFormat>(op, "pixel_format", {"RGB", "BGR", "Grayscale"});
}

int64_t channels_of(PixelFormat format) { return format == PixelFormat::Grayscale ? 1 : 3; }

void decoder_shapes(Inference& node) {
  expect_dtype(node, 0, "the encoded stream", {DType::UInt8});
  node.set_dims(0, {Dim::unknown(), Dim::unknown(), channels_of(pixel_format(node.op))});
}

/// With the weights of ITU-R BT.601, in 16 bits.
uint8_t luma(const uint8_t* rgb) { return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16; }

void decode(Call& call) {
  const PixelFormat format = pixel_format(call.op);
  const Tensor rgb = decode_image(call.input(0).span<uint8_t>());
  Tensor image(DType::UInt8, {rgb.shape()[0], rgb.shape()[1], channels_of(format)});
  auto* y = image.data<uint8_t>();
  for (int64_t at = 0; at < rgb.size(); at += 3) {
    const uint8_t* pixel = rgb.data<uint8_t>() + at;
    if (format == PixelFormat::Grayscale) {
      *y++ = luma(pixel);
    } else {
      for (int i = 0; i < 3; ++i) *y++ = pixel[format == PixelFormat::Rgb ? i : 2 - i];
    }
  }
  call.set_output(0, image);
}

}  // namespace

void register_image_decoder(OpRegistry& ops) {
  ops.add(
      "ImageDecoder",
      {.since = 20, .attributes = "pixel_format", .shapes = decoder_shapes, .compute = decode, .data_dependent = true});
}

}  // namespace tenspeed
