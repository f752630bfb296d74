#include "ops/support/window_attributes.h"

#include <algorithm>

#include "core/check.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

constexpr int64_t kLargest = (int64_t{1} << 31) - 1;

void require_within_bounds(const Shape& values, std::string_view name, size_t count, int64_t least) {
  require(values.size() == count, "{} must have {} values, got {}", name, count, values);
  require(std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= kLargest; }),
          "{} must be between {} and {}, got {}", name, least, kLargest, values);
}

}  // namespace

Shape window_attribute(const Operation& operation, std::string_view name, size_t count, int64_t least) {
  const std::span<const int64_t> given = operation.get_ints(name);
  Shape values(given.begin(), given.end());
  if (given.empty()) values.resize(count, least);
  require_within_bounds(values, name, count, least);
  return values;
}

WindowAttributes::WindowAttributes(const Operation& operation, size_t rank, const Shape& kernel_shape)
    : kernel(kernel_shape),
      strides(window_attribute(operation, "strides", rank, 1)),
      dilations(window_attribute(operation, "dilations", rank, 1)),
      pads_begin(rank, 0),
      pads_end(rank, 0),
      ceil_mode(operation.get_bool("ceil_mode")) {
  require_within_bounds(kernel, "the kernel's shape", rank, 1);
  if (!operation.get_string("auto_pad", "").empty()) {
    auto_pad = get_choice<AutoPad>(operation, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  }
  if (auto_pad != AutoPad::NotSet) return;
  const Shape pads = window_attribute(operation, "pads", 2 * rank, 0);
  std::copy_n(pads.begin(), rank, pads_begin.begin());
  std::copy_n(pads.begin() + rank, rank, pads_end.begin());
}

void WindowAttributes::split_padding(size_t axis, int64_t total) {
  const int64_t half = total >> 1;  // rounds down even if negative, as a transposed convolution's may be
  pads_begin[axis] = auto_pad == AutoPad::SameUpper ? half : total - half;
  pads_end[axis] = total - pads_begin[axis];
}

}  // namespace tenspeed
