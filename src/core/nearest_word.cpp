#include "core/nearest_word.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace tenspeed {
namespace {

/// Levenshtein's.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

}  // namespace

std::string_view nearest_word(std::string_view typed, std::span<const std::string_view> choices) {
  const std::string word = lower_case(typed);
  // "fallback" is many edits from "enable_fallback_cuda", so a part of a word comes before all else.
  return std::ranges::min(choices, {}, [&](std::string_view choice) {
    const std::string other = lower_case(choice);
    const bool is_part = other.find(word) != std::string::npos || word.find(other) != std::string::npos;
    return std::pair(!is_part, edit_distance(word, other));
  });
}

}  // namespace tenspeed
