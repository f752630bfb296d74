#include "ops/support/image.h"

#include "core/check.h"
#include "core/memory_limit.h"

#ifdef TENSPEED_WITH_IMAGES

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>
#include <string_view>

#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#endif
#define STBI_ONLY_BMP
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_PNM
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ASSERT(condition)
// A truncated file leaves pixels unwritten, and they must not show what the memory held before.
#define STBI_MALLOC(size) std::calloc(1, size)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#include <stb/stb_image.h>

namespace tenspeed {
namespace {

using namespace std::string_view_literals;

// A few bytes can claim any size.
constexpr int64_t kMostPixels = int64_t{1} << 27;

/// The name of a format that the standard lists and stb_image lacks.
std::string_view missing_format(std::span<const uint8_t> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("\0\0\0\x0CjP  "sv) || text.starts_with("\xFF\x4F\xFF\x51")) return "JPEG 2000";
  if (text.starts_with("II*\0"sv) || text.starts_with("MM\0*"sv)) return "TIFF";
  if (text.size() >= 12 && text.starts_with("RIFF") && text.substr(8, 4) == "WEBP") return "WebP";
  if (text.starts_with("P1") || text.starts_with("P4")) return "PBM";
  if (text.starts_with("P2") || text.starts_with("P3")) return "plain-text PNM";
  const bool is_pnm = text.starts_with("P5") || text.starts_with("P6");
  return is_pnm && stbi_is_16_bit_from_memory(file.data(), static_cast<int>(file.size())) != 0 ? "16-bit PNM" : "";
}

/// Before 2.28, stb_image writes out of bounds for a JPEG whose Huffman table has over 256 codes.
bool has_oversized_huffman_table(std::span<const uint8_t> file) {
  constexpr uint8_t kDefinesTables = 0xC4;
  constexpr size_t kLengths = 16;
  if (file.empty() || file[0] != 0xFF) return false;
  for (size_t at = 0; at + 4 <= file.size();) {
    const uint8_t marker = file[at + 1];
    const bool has_length = marker != 0 && marker != 0xFF && (marker < 0xD0 || marker > 0xD9);
    if (file[at] != 0xFF || !has_length) {
      if (file[at] == 0xFF && marker == 0xD9) break;
      ++at;
      continue;
    }
    const size_t end = at + 2 + (file[at + 2] << 8 | file[at + 3]);
    for (size_t table = at + 4; marker == kDefinesTables && table < end;) {
      if (table + 1 + kLengths > file.size()) return true;
      const std::span<const uint8_t> counts = file.subspan(table + 1, kLengths);
      const size_t codes = std::accumulate(counts.begin(), counts.end(), size_t{0});
      if (codes > 256) return true;
      table += 1 + kLengths + codes;
    }
    at = end;
  }
  return false;
}

}  // namespace

Tensor decode_image(std::span<const uint8_t> file) {
  require(file.size() <= std::numeric_limits<int>::max(), "an image file must be under 2 GiB, got {} bytes",
          file.size());
  if (const std::string_view name = missing_format(file); !name.empty()) {
    fail(ErrorCode::NotImplemented, "expected a BMP, JPEG, PNG or 8-bit binary PNM image, got {}", name);
  }
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (has_oversized_huffman_table(file) || stbi_info_from_memory(file.data(), size, &width, &height, &channels) == 0) {
    return {DType::UInt8, {0, 0, 3}};
  }
  // A BMP that is stored from the top down has a negative height.
  require(std::abs(int64_t{width} * height) <= kMostPixels, "an image may have {} pixels, got {} by {}", kMostPixels,
          width, height);
  constexpr size_t kWorkingBytesOfAPixel = 16;
  require_memory(std::abs(int64_t{width} * height), kWorkingBytesOfAPixel);
  const std::shared_ptr<uint8_t> pixels(stbi_load_from_memory(file.data(), size, &width, &height, &channels, 3),
                                        stbi_image_free);
  if (!pixels) return {DType::UInt8, {0, 0, 3}};
  return Tensor::borrow(DType::UInt8, {height, width, 3}, pixels.get(), pixels);
}

}  // namespace tenspeed

#else

tenspeed::Tensor tenspeed::decode_image(std::span<const uint8_t> /*file*/) {
  fail(ErrorCode::NotImplemented, "image decoding is not in this build; it needs TENSPEED_WITH_IMAGES=ON");
}

#endif
