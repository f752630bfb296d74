#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/entry.h"
#include "cache/folder.h"
#include "formats/model_source.h"

namespace tenspeed::cache {

/// One model's place in the cache. Both operations throw, with the reason, when they cannot do their job; the session
/// then goes on without them.
class ModelCache {
 public:
  /// `settings` has all but the model that an entry depends on: the build, the processor and the options.
  ModelCache(Folder folder, const ModelSource& source, std::string settings);

  /// Nothing if there is no entry.
  std::optional<Entry> find();

  /// The entry's model must have been read from the source.
  void store(const Entry& entry, const Label& label, const IsRead& is_read);

  /// Of the entry that was last looked for or stored.
  const std::string& path() const { return path_; }

 private:
  Digest digest_of_file(const MappedFile& file);
  Digest locations_key() const;
  Digest key_with(const std::vector<std::string>& locations);

  Folder folder_;
  const ModelSource& source_;
  std::string settings_;
  std::map<const MappedFile*, Digest> digests_;
  Digest model_digest_;
  std::string path_;
};

}  // namespace tenspeed::cache
