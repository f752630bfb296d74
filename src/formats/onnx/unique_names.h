#pragma once

#include <string>
#include <unordered_map>

namespace tenspeed::onnx {

/// Hands out names, each once.
class UniqueNames {
 public:
  /// The wish itself if it is free, else the wish with a number added.
  std::string claim(const std::string& wish) {
    const auto [entry, is_free] = last_suffixes_.emplace(wish, 0);
    if (is_free) return wish;
    for (size_t& suffix = entry->second;;) {
      std::string name = wish + '_' + std::to_string(++suffix);
      if (last_suffixes_.emplace(name, 0).second) return name;
    }
  }

 private:
  std::unordered_map<std::string, size_t> last_suffixes_;
};

}  // namespace tenspeed::onnx
