#include "cache/entry_file.h"

#include <algorithm>
#include <array>

#include "cache/archive.h"
#include "core/memory.h"
#include "core/output_file.h"

namespace tenspeed::cache {
namespace {

constexpr std::array<char, 8> kMagic = {'t', 'e', 'n', 's', 'p', 'e', 'e', 'd'};

struct Trailer {
  Digest key;
  uint64_t data_size = 0;
  Digest data_digest;
  int64_t seal = 0;
  Digest digest;  ///< of all from the label up to here
  std::array<char, 8> magic = kMagic;
};

constexpr size_t kUncheckedBytes = sizeof(Digest) + sizeof kMagic;

/// Whole and even seconds survive archives and every file system.
int64_t new_seal() {
  constexpr int64_t kTwoSeconds = 2'000'000'000;
  return (nanoseconds_since_1970() / kTwoSeconds - 1) * kTwoSeconds;
}

/// Leaves a gap, since kernels may load a whole vector at the end of a block.
size_t padded(size_t size) { return (size / kAlignment + 2) * kAlignment; }

std::string encode_label(const Label& label) {
  return encode(label.model, label.version, label.instruction_set, label.precision);
}

/// Writes a huge page at a time, which lets the system keep the file on huge pages, and later map it so.
Digest write_blocks(OutputFile& file, const Blocks& blocks) {
  Digest digest;
  std::string piece;
  const auto flush = [&] {
    digest = extend(digest, piece);
    file.write(piece);
    piece.clear();
  };
  const auto append = [&](std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t count = std::min(bytes.size(), kPieceBytes - piece.size());
      piece += bytes.substr(0, count);
      bytes.remove_prefix(count);
      if (piece.size() == kPieceBytes) flush();
    }
  };
  for (const std::string_view block : blocks.all()) {
    append(block);
    append(std::string(padded(block.size()) - block.size(), '\0'));
  }
  if (!piece.empty()) flush();
  return digest;
}

Trailer checked_trailer(std::string_view bytes) {
  require(bytes.size() >= sizeof(Trailer) && bytes.ends_with({kMagic.data(), kMagic.size()}),
          "it is cut short, or is no entry");
  const auto trailer = Archive(bytes.substr(bytes.size() - sizeof(Trailer))).read<Trailer>();
  require(trailer.data_size <= bytes.size() - sizeof(Trailer), "it is damaged");
  bytes.remove_prefix(trailer.data_size);
  bytes.remove_suffix(kUncheckedBytes);
  require(digest_of(bytes) == trailer.digest, "it is damaged");
  return trailer;
}

}  // namespace

uint64_t Blocks::add(const void* data, size_t size) {
  blocks_.emplace_back(static_cast<const char*>(data), size);
  return std::exchange(size_, size_ + padded(size));
}

uint64_t EntryDraft::file_size() const {
  return blocks.size() + encode(encode_label(label)).size() + index.size() + sizeof(Trailer);
}

void write_entry_file(const std::string& path, const Digest& key, const EntryDraft& draft,
                      const std::function<void()>& last_check) {
  OutputFile file(path);
  const Trailer trailer{key, draft.blocks.size(), write_blocks(file, draft.blocks), new_seal()};
  std::string checked = encode(encode_label(draft.label)) + draft.index + encode(trailer);
  checked.resize(checked.size() - kUncheckedBytes);
  file.write(checked);
  file.write(encode(digest_of(checked), kMagic));
  // After a power cut, the name must not lead to a sealed file whose data never reached the disk.
  file.sync();
  last_check();
  file.commit();
  set_modified_time(path, trailer.seal);
}

EntryFile open_entry_file(const std::string& path, const Digest& key) {
  const auto file = std::make_shared<const MappedFile>(path);
  std::string_view rest = file->bytes();
  const Trailer trailer = checked_trailer(rest);
  require(trailer.key == key, "it was made for another model, build or processor");
  const std::string_view data = rest.substr(0, trailer.data_size);
  file->prefer_huge_pages();
  require(file->status().modified == trailer.seal || digest_by_pieces(data, file.get()) == trailer.data_digest,
          "it is damaged");
  set_modified_time(path, trailer.seal);

  rest.remove_prefix(data.size());
  rest.remove_suffix(sizeof(Trailer));
  return {file, data, rest.substr(sizeof(uint64_t) + Archive(rest).read<std::string>().size())};
}

Label label_of(const std::string& path) try {
  const MappedFile file(path);
  const auto bytes = Archive(file.bytes().substr(checked_trailer(file.bytes()).data_size)).read<std::string>();
  Label label;
  Archive archive(bytes);
  archive(label.model, label.version, label.instruction_set, label.precision);
  return label;
} catch (const Error&) {
  return {};
}

}  // namespace tenspeed::cache
