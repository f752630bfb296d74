#pragma once

#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <new>
#include <type_traits>

namespace tenspeed {

/// A vector of plain values that allocates only beyond N of them, so that shapes cost nothing on the hot path.
template <class T, size_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <std::input_iterator It>
  SmallVector(It first, It last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    reserve(other.size_);
    for (size_t i = 0; i < other.size_; ++i) data_[i] = other.data_[i];
    size_ = other.size_;
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T value) {
    reserve(size_ + 1);
    data_[size_++] = value;
  }
  template <std::input_iterator It>
  void append(It first, It last) {
    for (; first != last; ++first) push_back(T(*first));
  }
  void resize(size_t count, T value = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = value;
    size_ = count;
  }
  void insert(const T* position, T value) {
    const size_t index = position - data_;
    push_back(value);
    for (size_t i = size_ - 1; i > index; --i) data_[i] = data_[i - 1];
    data_[index] = value;
  }
  void erase(const T* position) {
    for (size_t i = position - data_; i + 1 < size_; ++i) data_[i] = data_[i + 1];
    --size_;
  }
  void reserve(size_t count) {
    if (count > capacity_) grow(count);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(storage_); }

  [[gnu::noinline]] void grow(size_t count) {
    if (count > size_t{1} << 30) throw std::bad_alloc();
    const size_t capacity = count > 2 * capacity_ ? count : 2 * capacity_;
    T* grown = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::memcpy(static_cast<void*>(grown), data_, size_ * sizeof(T));
    release();
    data_ = grown;
    capacity_ = capacity;
  }
  void release() {
    if (capacity_ > N) ::operator delete(data_);
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    data_ = capacity_ > N ? other.data_ : local();
    if (capacity_ <= N) {
      for (size_t i = 0; i < N && i < size_; ++i) data_[i] = other.data_[i];
    }
    other.data_ = other.local();
    other.size_ = 0;
    other.capacity_ = N;
  }

  alignas(T) std::byte storage_[N * sizeof(T)];
  T* data_ = local();
  size_t size_ = 0;
  size_t capacity_ = N;
};

}  // namespace tenspeed
