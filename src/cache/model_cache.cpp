#include "cache/model_cache.h"

#include <algorithm>

#include "cache/archive.h"

namespace tenspeed::cache {
namespace {

/// Whether any later change of the file is sure to change its status.
bool status_stands_for_content(const FileStatus& status) {
  // A second write within one tick of the file system's clock would leave the times as they are.
  constexpr int64_t kLongestTick = 50'000'000;
  // Whole seconds are a coarse clock, or an image such as SquashFS, where two builds may agree in all but content.
  constexpr int64_t kSecond = 1'000'000'000;
  return status.changed % kSecond != 0 && status.changed < nanoseconds_since_1970() - kLongestTick;
}

bool is_unchanged(const MappedFile& file) { return status_of(file.path()) == file.status(); }

}  // namespace

ModelCache::ModelCache(Folder folder, const ModelSource& source, std::string settings)
    : folder_(std::move(folder)),
      source_(source),
      settings_(std::move(settings)),
      model_digest_(source.file ? digest_of_file(*source.file) : digest_by_pieces(source.bytes, nullptr)) {}

std::optional<Entry> ModelCache::find() {
  // Without this note the key leaves out the external data. No entry of a model that has some is stored under that key.
  const std::optional<std::string> note = folder_.read_note(locations_key());
  const Digest key = key_with(note ? Archive(*note).read<std::vector<std::string>>() : std::vector<std::string>());
  path_ = folder_.entry_path(key);
  if (!status_of(path_)) return std::nullopt;
  Entry entry = read_entry(open_entry_file(path_, key));
  entry.model.origin = source_.origin;
  return entry;
}

void ModelCache::store(const Entry& entry, const Label& label, const IsRead& is_read) {
  const std::vector<std::string> locations = source_.external_data.locations();
  const Digest key = key_with(locations);
  path_ = folder_.entry_path(key);
  const EntryDraft draft = draft_of(entry, label, is_read);
  folder_.make_room(draft.file_size());
  // Some weights are read from the model's files only as they are written, so this is checked last.
  write_entry_file(path_, key, draft, [&] {
    for (const auto& [file, digest] : digests_) require(is_unchanged(*file), "{} changed meanwhile", file->path());
  });
  if (!locations.empty()) folder_.write_note(locations_key(), encode(locations));
  // Other writers may have counted on the same room.
  folder_.make_room(0);
}

Digest ModelCache::digest_of_file(const MappedFile& file) {
  const auto [known, is_new] = digests_.try_emplace(&file);
  Digest& digest = known->second;
  if (!is_new) return digest;
  // A small file is hashed as quickly as a note is read.
  constexpr size_t kMostBytesAlwaysHashed = size_t{256} << 10;
  if (file.bytes().size() <= kMostBytesAlwaysHashed || !status_stands_for_content(file.status())) {
    return digest = digest_by_pieces(file.bytes(), &file);
  }
  const Digest key = digest_of("status" + encode(file.status()));
  if (const std::optional<std::string> note = folder_.read_note(key)) return digest = Archive(*note).read<Digest>();
  digest = digest_by_pieces(file.bytes(), &file);
  try {
    folder_.write_note(key, encode(digest));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a cache that cannot be written may still have the entry
  }
  return digest;
}

Digest ModelCache::locations_key() const { return digest_of("locations" + encode(model_digest_, settings_)); }

Digest ModelCache::key_with(const std::vector<std::string>& locations) {
  Archive key;
  key.write(settings_, model_digest_);
  for (const std::string& location : locations) {
    key.write(location, digest_of_file(*source_.external_data.open(location)));
  }
  return digest_of(key.written());
}

}  // namespace tenspeed::cache
