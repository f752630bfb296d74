#include "cache/folder.h"

#include <algorithm>

#include "cache/archive.h"
#include "core/output_file.h"

namespace tenspeed::cache {
namespace {

constexpr std::string_view kEntrySuffix = ".tenspeed-entry";
constexpr std::string_view kNoteSuffix = ".tenspeed-note";

bool is_named(std::string_view name, std::string_view suffix) {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  return name.find_first_not_of("0123456789abcdef") == kDigits && name.substr(kDigits) == suffix;
}

/// Counting whole blocks also bounds the number of small files.
uint64_t on_disk(uint64_t bytes) {
  constexpr uint64_t kBlock = 4096;
  return std::max((bytes + kBlock - 1) / kBlock * kBlock, kBlock);
}

}  // namespace

Folder::Folder(std::string path, uint64_t most_bytes)
    : path_(std::move(path)), prefix_(path_.ends_with('/') ? path_ : path_ + '/'), most_bytes_(most_bytes) {}

std::string Folder::entry_path(const Digest& key) const { return format("{}{}{}", prefix_, key, kEntrySuffix); }
std::string Folder::note_path(const Digest& key) const { return format("{}{}{}", prefix_, key, kNoteSuffix); }

std::optional<std::string> Folder::read_note(const Digest& key) const try {
  const std::string path = note_path(key);
  // The first exception of a process costs more than a millisecond.
  if (!status_of(path)) return std::nullopt;
  const MappedFile file(path);
  Archive archive(file.bytes());
  auto text = archive.read<std::string>();
  if (archive.read<Digest>() != extend(key, text)) return std::nullopt;
  set_modified_time(path, nanoseconds_since_1970());
  return text;
} catch (const Error&) {
  return std::nullopt;
}

void Folder::write_note(const Digest& key, const std::string& text) const {
  const std::string bytes = encode(text, extend(key, text));
  make_room(bytes.size());
  OutputFile file(note_path(key));
  file.write(bytes);
  file.commit();
}

std::vector<Folder::File> Folder::files() const {
  std::vector<File> files;
  for (const std::string& name : files_in(path_)) {
    const bool is_entry = is_named(name, kEntrySuffix);
    if (!is_entry && !is_named(name, kNoteSuffix)) continue;
    // Each use sets the file's times, and that moves its time of change, which a mere reader such as a backup does not.
    const std::string path = prefix_ + name;
    if (const auto status = status_of(path)) files.push_back({path, is_entry, status->size, status->changed});
  }
  std::ranges::sort(files, std::ranges::greater(), &File::last_used);
  return files;
}

void Folder::make_room(uint64_t bytes) const {
  uint64_t total = bytes == 0 ? 0 : on_disk(bytes);
  require(total <= most_bytes_, "the entry needs {} bytes, and the cache may hold only {}", total, most_bytes_);
  make_folder(path_);
  remove_abandoned_files();
  std::vector<File> kept = files();
  for (const File& file : kept) total += on_disk(file.bytes);
  for (; total > most_bytes_; kept.pop_back()) {
    remove_file(kept.back().path);
    total -= on_disk(kept.back().bytes);
  }
  const uint64_t room = free_bytes(path_);
  require(bytes <= room, "the entry needs {} bytes, and the disk has only {} free", bytes, room);
}

std::vector<Folder::File> Folder::clear() const {
  remove_abandoned_files();
  std::vector<File> removed = files();
  for (const File& file : removed) remove_file(file.path);
  return removed;
}

void Folder::remove_abandoned_files() const {
  for (const std::string& name : files_in(path_)) OutputFile::remove_if_abandoned(prefix_, name);
}

}  // namespace tenspeed::cache
