#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cache/digest.h"

namespace tenspeed::cache {

/// The cache's folder, which may hold other people's files too. Ours are entries, and notes that help to find them.
class Folder {
 public:
  struct File {
    std::string path;
    bool is_entry = false;
    uint64_t bytes = 0;
    int64_t last_used = 0;  ///< nanoseconds since 1970
  };

  Folder(std::string path, uint64_t most_bytes);

  const std::string& path() const { return path_; }
  uint64_t most_bytes() const { return most_bytes_; }
  std::string entry_path(const Digest& key) const;

  /// Nothing if it is missing or damaged.
  std::optional<std::string> read_note(const Digest& key) const;
  void write_note(const Digest& key, const std::string& text) const;

  /// Ours, the most recently used first.
  std::vector<File> files() const;

  /// Makes the folder, and evicts until a new file of that size keeps it within its bound. Throws if none could.
  void make_room(uint64_t bytes) const;
  /// Returns what it removed.
  std::vector<File> clear() const;

 private:
  std::string note_path(const Digest& key) const;
  void remove_abandoned_files() const;

  std::string path_;
  std::string prefix_;
  uint64_t most_bytes_;
};

}  // namespace tenspeed::cache
