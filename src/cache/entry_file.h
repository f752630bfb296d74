#pragma once

// An entry's file holds blocks of data, a label, an index and a trailer, in that order.
//
// The label and the index are checked whenever they are read. The data are too large for that, so the file is sealed
// with a time of modification in the past, which any write would replace. Only a broken seal has them checked.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/digest.h"

namespace tenspeed::cache {

/// What `tenspeed cache` shows. Unlike the index, it has the same form in every build.
struct Label {
  std::string model;
  std::string version;
  std::string instruction_set;
  std::string precision;
};

/// Bytes that belong to someone else.
class Blocks {
 public:
  /// Returns where it will lie in the file, which is aligned for any vector.
  uint64_t add(const void* data, size_t size);
  uint64_t size() const { return size_; }
  const std::vector<std::string_view>& all() const { return blocks_; }

 private:
  std::vector<std::string_view> blocks_;
  uint64_t size_ = 0;
};

struct EntryDraft {
  Label label;
  Blocks blocks;
  std::string index;

  uint64_t file_size() const;
};

/// `last_check` is called when all is written, and throws to leave nothing behind.
void write_entry_file(const std::string& path, const Digest& key, const EntryDraft& draft,
                      const std::function<void()>& last_check);

struct EntryFile {
  std::shared_ptr<const MappedFile> file;
  std::string_view data;
  std::string_view index;
};

/// Maps it, and marks it as used now. Throws, with the reason, unless it is whole and has that key.
EntryFile open_entry_file(const std::string& path, const Digest& key);

/// Empty if it cannot be read.
Label label_of(const std::string& path);

}  // namespace tenspeed::cache
