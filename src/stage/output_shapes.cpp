#include "stage/output_shapes.h"

#include <algorithm>

namespace tenspeed::stage {

bool OutputShapes::bind(const Shape& input, Slot& slot) {
  const auto found = std::ranges::find(entries_, input, &Entry::input);
  if (found == entries_.end()) return false;
  std::rotate(entries_.begin(), found, found + 1);
  for (size_t i = 0; i < depends_on_data_.size(); ++i) {
    const auto& [dtype, shape] = entries_.front().outputs[i];
    if (!depends_on_data_[i]) slot.bind(i, dtype, shape);
  }
  return true;
}

bool OutputShapes::learn(const Shape& input, const Slot& slot) {
  constexpr size_t kMostEntries = 32;
  Entry entry{input};
  for (const Fetch& fetch : slot.fetches) entry.outputs.push_back({fetch.value.dtype(), fetch.value.tensor().shape()});
  if (const auto known = std::ranges::find(entries_, input, &Entry::input); known != entries_.end()) {
    const std::vector<bool> before = depends_on_data_;
    for (size_t i = 0; i < depends_on_data_.size(); ++i) {
      if (known->outputs[i].shape != entry.outputs[i].shape) depends_on_data_[i] = true;
    }
    return depends_on_data_ != before;
  }
  if (entries_.size() == kMostEntries) entries_.pop_back();
  entries_.insert(entries_.begin(), std::move(entry));
  return true;
}

}  // namespace tenspeed::stage
