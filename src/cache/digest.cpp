#include "cache/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cache/archive.h"

namespace tenspeed::cache {

std::string to_string(const Digest& digest) { return format("{:016x}{:016x}", digest.high, digest.low); }

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest extend(const Digest& before, std::string_view piece) { return digest_of(encode(before, digest_of(piece))); }

Digest digest_by_pieces(std::string_view bytes, const MappedFile* file) {
  Digest digest;
  for (size_t start = 0; start < bytes.size(); start += kPieceBytes) {
    const std::string_view piece = bytes.substr(start, kPieceBytes);
    digest = extend(digest, piece);
    if (file != nullptr) file->drop_pages(piece);
  }
  return digest;
}

}  // namespace tenspeed::cache
