#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/packings.h"

namespace tenspeed::cpu {

using PackedWeights = std::shared_ptr<const float>;

/// Packs each weight once for each format, side by side on huge pages.
class WeightStore {
 public:
  explicit WeightStore(int threads = 1) : threads_(threads) {}

  /// `pack` gets the constant's bytes, which may be misaligned, and room for `floats` floats. It is not called
  /// where the cache has the result, so the constant and the format must settle all that it writes. Outside it, read
  /// the constant only through `tensor`.
  PackedWeights get(const ConstantPtr& constant, const std::string& format, int64_t floats,
                    const std::function<void(const void*, float*)>& pack);

  const Packings& packings() const { return packings_; }
  /// Takes those that an earlier session made.
  void adopt(Packings packings) { packings_ = std::move(packings); }

 private:
  std::shared_ptr<float> take(size_t bytes);
  void touch_pages();

  int threads_;
  Packings packings_;
  std::shared_ptr<void> chunk_;
  size_t chunk_size_ = 0;
  size_t chunk_used_ = 0;
  size_t pages_touched_ = 0;
  size_t total_ = 0;
};

}  // namespace tenspeed::cpu
