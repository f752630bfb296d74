#include "ops/support/regex.h"

#include "core/check.h"

#ifdef TENSPEED_WITH_REGEX
#include <re2/re2.h>
#endif

namespace tenspeed {

#ifdef TENSPEED_WITH_REGEX

Regex::Regex(std::string_view pattern) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(true);
  compiled_ = std::make_shared<RE2>(pattern, options);
  require(compiled_->ok(), "expected a regular expression in RE2's syntax: {}", compiled_->error());
}

bool Regex::matches_all_of(std::string_view text) const { return RE2::FullMatch(text, *compiled_); }

std::optional<std::string_view> Regex::find(std::string_view text, size_t from) const {
  re2::StringPiece found;
  if (!compiled_->Match(text, from, text.size(), RE2::UNANCHORED, &found, 1)) return std::nullopt;
  return std::string_view(found.data(), found.size());
}

#else

Regex::Regex(std::string_view /*pattern*/) {
  fail(ErrorCode::NotImplemented, "regular expressions are not in this build; it needs TENSPEED_WITH_REGEX=ON");
}

bool Regex::matches_all_of(std::string_view /*text*/) const { return false; }
std::optional<std::string_view> Regex::find(std::string_view /*text*/, size_t /*from*/) const { return std::nullopt; }

#endif

}  // namespace tenspeed
