#pragma once

// Values as bytes, which only the build that wrote them reads back.
//
// A type that is not plain bytes has a function `transfer(Archive&, T&)` that names its parts. The one function both
// writes and reads, so the two cannot disagree.

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/check.h"
#include "tenspeed/small_vector.h"

namespace tenspeed::cache {

template <class T>
concept PlainBytes = std::is_arithmetic_v<T> || std::has_unique_object_representations_v<T>;

class Archive {
 public:
  /// For writing.
  Archive() = default;
  /// For reading. It throws if the bytes end too early.
  explicit Archive(std::string_view bytes) : unread_(bytes), reading_(true) {}

  bool reading() const { return reading_; }
  const std::string& written() const { return written_; }

  template <class... Ts>
  void operator()(Ts&... values) {
    (one(values), ...);
  }

  template <class... Ts>
  void write(const Ts&... values) {
    // Writing changes nothing.
    (one(const_cast<Ts&>(values)), ...);
  }

  template <class T>
  T read() {
    T value{};
    one(value);
    return value;
  }

  void bytes(void* data, size_t size) {
    if (size == 0) return;
    if (!reading_) {
      written_.append(static_cast<const char*>(data), size);
      return;
    }
    expect(size);
    std::memcpy(data, unread_.data(), size);
    unread_.remove_prefix(size);
  }

  template <class List>
  void list(List& items) {
    uint64_t count = items.size();
    one(count);
    if (reading_) {
      expect(count);
      items.resize(count);
    }
    if constexpr (PlainBytes<typename List::value_type>) {
      bytes(items.data(), count * sizeof items[0]);
    } else {
      for (auto& item : items) one(item);
    }
  }

 private:
  template <class T>
  void one(T& value) {
    static_assert(!std::is_pointer_v<T> && !std::is_same_v<T, std::string_view>);
    if constexpr (PlainBytes<T>) {
      bytes(&value, sizeof value);
    } else {
      transfer(*this, value);
    }
  }

  void expect(uint64_t size) const { require(size <= unread_.size(), "it ends too early"); }

  std::string written_;
  std::string_view unread_;
  bool reading_ = false;
};

inline void transfer(Archive& archive, std::string& text) { archive.list(text); }

template <class T>
void transfer(Archive& archive, std::vector<T>& items) {
  archive.list(items);
}

template <class T, size_t N>
void transfer(Archive& archive, SmallVector<T, N>& items) {
  archive.list(items);
}

template <class First, class Second>
void transfer(Archive& archive, std::pair<First, Second>& pair) {
  archive(pair.first, pair.second);
}

template <class T>
void transfer(Archive& archive, std::optional<T>& value) {
  bool present = value.has_value();
  archive(present);
  if (present) archive(value ? *value : value.emplace());
}

template <class Key, class T>
void transfer(Archive& archive, std::map<Key, T>& map) {
  std::vector<std::pair<Key, T>> items(map.begin(), map.end());
  archive(items);
  if (archive.reading()) map = {items.begin(), items.end()};
}

template <class... Ts>
std::string encode(const Ts&... values) {
  Archive archive;
  archive.write(values...);
  return archive.written();
}

}  // namespace tenspeed::cache
