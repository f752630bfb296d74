#pragma once

#include <memory>
#include <optional>
#include <string_view>

namespace re2 {
class RE2;
}

namespace tenspeed {

/// A pattern in RE2's syntax, for UTF-8 text. Matching takes time in proportion to the text. Threads may share one.
class Regex {
 public:
  /// Throws if the pattern is invalid, or the build has no RE2. A search finds the longest of the leftmost matches.
  explicit Regex(std::string_view pattern);

  bool matches_all_of(std::string_view text) const;
  /// The first match that starts at `from` or later, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text, size_t from) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace tenspeed
