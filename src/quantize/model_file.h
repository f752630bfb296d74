#pragma once

#include <string>
#include <vector>

#include "formats/model_source.h"
#include "quantize/job.h"

namespace tenspeed::quantize {

/// A model that is being worked on. Its large weights stay in their files.
class ModelFile {
 public:
  /// Afterwards the graph is valid and has its types. A weight that was also an input is now only a weight.
  explicit ModelFile(const ModelSource& source);

  /// Of the source, with its external data.
  uint64_t source_bytes() const;
  /// Throws now what `save` would after long work, and removes what killed runs left in the folder.
  void prepare_to_save(const std::string& path) const;
  /// Returns the bytes written. Refuses to replace a file that the source needs, unless it replaces the source.
  uint64_t save(const std::string& path, bool external_data, const Job& job) const;

  Model model;

 private:
  std::vector<FileStatus> source_files_;  // the model's first, or a blank for bytes
};

}  // namespace tenspeed::quantize
