#pragma once

#include <string>

#include "diagnose/tune/forms.h"

namespace tenspeed::diagnose::tuning {

/// The TOML file, and beside it the winner's model if that is a converted one.
class OutputFiles {
 public:
  /// Throws now what `write` would after the long search. It replaces only a file that tune wrote.
  OutputFiles(const Subject& subject, const std::string& path);

  const std::string& path() const { return path_; }
  /// A name beside it that is this search's alone.
  std::string scratch_path() const;
  /// Returns the model that the file names.
  std::string write(const Form& form, Settings settings, const std::string& comment) const;

 private:
  std::string source_;  // empty for bytes
  std::string path_;
};

}  // namespace tenspeed::diagnose::tuning
