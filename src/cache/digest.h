#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/mapped_file.h"

namespace tenspeed::cache {

/// A hash that tells contents apart. It is no defence against someone who forges them.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  bool operator==(const Digest&) const = default;
};

/// 32 hexadecimal digits.
std::string to_string(const Digest& digest);

Digest digest_of(std::string_view bytes);

/// Long contents are hashed in pieces of this size, so that they need not all be in memory. It is one huge page.
constexpr size_t kPieceBytes = size_t{2} << 20;

/// The digest of the pieces so far, and one more.
Digest extend(const Digest& before, std::string_view piece);

/// If the bytes lie in a file, its pages are given back along the way.
Digest digest_by_pieces(std::string_view bytes, const MappedFile* file);

}  // namespace tenspeed::cache
