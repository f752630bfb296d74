#include "objects.h"

void OrtKeyValuePairs::list() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace tenspeed::c {

// These return no status, so running out of memory can only end the program.
void add_key_value_pairs(OrtApi& api) {
  api.CreateKeyValuePairs = [](OrtKeyValuePairs** out) noexcept { *out = new OrtKeyValuePairs; };
  api.AddKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
    if (key == nullptr || *key == '\0' || value == nullptr) return;
    pairs->entries[key] = value;
    pairs->list();
  };
  api.RemoveKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key) noexcept {
    if (key != nullptr) pairs->entries.erase(key);
    pairs->list();
  };
  api.GetKeyValue = [](const OrtKeyValuePairs* pairs, const char* key) noexcept {
    return key != nullptr && pairs->entries.contains(key) ? pairs->entries.at(key).c_str() : nullptr;
  };
  api.GetKeyValuePairs = [](const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                            size_t* count) {
    *keys = pairs->keys.data();
    *values = pairs->values.data();
    *count = pairs->keys.size();
  };
  set_releases(api.ReleaseKeyValuePairs);
}

}  // namespace tenspeed::c
