#pragma once

#include <optional>

#include "core/scratch_file.h"
#include "graph/constant.h"

namespace tenspeed::quantize {

/// The bytes of weights that may be in memory together. A model with more is run in stages.
size_t most_resident_bytes();

/// Holds tensors in memory up to a budget, and in a temporary file beyond it. They outlive the store.
class TensorStore {
 public:
  /// The tensor must own its elements, and nothing may change them afterwards.
  ConstantPtr keep(Tensor tensor);

 private:
  size_t bytes_in_memory_ = 0;
  std::optional<ScratchFile> file_;
};

}  // namespace tenspeed::quantize
