#include "formats/npz.h"

#include <cstring>

#include "core/check.h"
#include "core/mapped_file.h"
#include "formats/npy.h"

namespace tenspeed {
namespace {

constexpr std::string_view kMemberSignature = "PK\3\4";
constexpr std::string_view kDirectorySignature = "PK\1\2";

std::string_view part_of(std::string_view bytes, uint64_t first, uint64_t size) {
  require(first <= bytes.size() && size <= bytes.size() - first, "the archive is cut off or damaged");
  return bytes.substr(first, size);
}

uint64_t number_at(std::string_view bytes, uint64_t first, size_t size) {
  uint64_t number = 0;
  std::memcpy(&number, part_of(bytes, first, size).data(), size);
  return number;
}

/// NumPy always puts the true size in a ZIP64 field.
uint64_t size_in_extra_fields(std::string_view fields) {
  constexpr uint64_t kZip64 = 1;
  uint64_t first = 0;
  while (number_at(fields, first, 2) != kZip64) first += 4 + number_at(fields, first + 2, 2);
  return number_at(fields, first + 4, 8);
}

struct Member {
  std::string_view name;
  std::string_view contents;
};

/// The offsets are those of ZIP's local file header.
Member take_member(std::string_view& bytes) {
  constexpr uint64_t kSizeFollowsContents = 8;
  require(number_at(bytes, 8, 2) == 0, "expected an archive from numpy.savez, got a compressed one");
  require((number_at(bytes, 6, 2) & kSizeFollowsContents) == 0, "expected an archive saved to a file, got a stream");
  const std::string_view name = part_of(bytes, 30, number_at(bytes, 26, 2));
  const std::string_view extra_fields = part_of(bytes, 30 + name.size(), number_at(bytes, 28, 2));
  uint64_t size = number_at(bytes, 22, 4);
  if (size == UINT32_MAX) size = size_in_extra_fields(extra_fields);
  const uint64_t first = 30 + name.size() + extra_fields.size();
  const Member member{name, part_of(bytes, first, size)};
  bytes.remove_prefix(first + size);
  return member;
}

}  // namespace

std::map<std::string, Tensor> decode_npz(std::string_view bytes) {
  require(bytes.starts_with(kMemberSignature), "expected a .npz archive with at least one array");
  std::map<std::string, Tensor> arrays;
  while (bytes.starts_with(kMemberSignature)) {
    auto [name, contents] = take_member(bytes);
    if (name.ends_with(".npy")) name.remove_suffix(4);
    try {
      arrays[std::string(name)] = decode_npy(contents);
    } catch (...) {
      rethrow_at(format("array '{}'", name));
    }
  }
  require(bytes.starts_with(kDirectorySignature), "the archive is cut off or damaged");
  return arrays;
}

std::map<std::string, Tensor> read_npz(const std::string& path) {
  const MappedFile file(path);
  try {
    return decode_npz(file.bytes());
  } catch (...) {
    rethrow_at(path);
  }
}

}  // namespace tenspeed
