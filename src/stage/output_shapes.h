#pragma once

#include <vector>

#include "stage/slot.h"

namespace tenspeed::stage {

/// Remembers the outputs' shapes for the latest input shapes, so that their memory can be bound before a run.
class OutputShapes {
 public:
  explicit OutputShapes(size_t output_count) : depends_on_data_(output_count) {}

  /// Binds what is known, and leaves the other outputs for the run to supply. Returns whether that shape is known.
  bool bind(const Shape& input, Slot& slot);
  /// From a run that supplied every output. One that had another shape before is never bound again.
  /// Returns whether it learnt anything.
  bool learn(const Shape& input, const Slot& slot);

 private:
  struct Output {
    DType dtype;
    Shape shape;
  };
  struct Entry {
    Shape input;
    std::vector<Output> outputs;
  };

  std::vector<Entry> entries_;  // the latest used first
  std::vector<bool> depends_on_data_;
};

}  // namespace tenspeed::stage
