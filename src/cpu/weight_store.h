#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "graph/constant.h"

namespace tenspeed::cpu {

using PackedWeights = std::shared_ptr<const float>;

/// Packs each weight once for each format, side by side on huge pages.
class WeightStore {
 public:
  /// `pack` gets the constant's bytes, which may be misaligned, and room for `floats` floats.
  PackedWeights get(const ConstantPtr& constant, const std::string& format, int64_t floats,
                    const std::function<void(const void*, float*)>& pack);

 private:
  std::shared_ptr<float> take(size_t bytes);

  std::map<std::pair<ConstantPtr, std::string>, PackedWeights> packed_;
  std::shared_ptr<void> chunk_;
  size_t chunk_size_ = 0;
  size_t chunk_used_ = 0;
  size_t total_ = 0;
};

}  // namespace tenspeed::cpu
