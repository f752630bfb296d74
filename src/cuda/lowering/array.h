#pragma once

// A step's tensors, as the lowerings hand them to kernels.

#include <span>
#include <string_view>
#include <vector>

#include "cuda/kernels/arguments.h"
#include "runtime/kernel.h"

namespace tenspeed::cuda {

/// Where an array starts in a run.
struct Place {
  enum class Kind : uint8_t { Nowhere, Input, Output, Workspace, Table };

  void* in(const Frame& frame) const;

  Kind kind = Kind::Nowhere;
  size_t index = 0;
  int64_t offset = 0;  ///< in bytes
  std::shared_ptr<void> table = nullptr;
};

/// One that is not `present` has no elements, but may have strides, which then compute a position.
struct Array : Operand {
  /// The same first element.
  Array seen_as(Shape new_shape, Strides new_strides) const;
  Array broadcast_to(const Shape& target) const;
  /// The axes must be such that strides can do it.
  Array reshaped(const Shape& target) const;
  Array shifted(int64_t elements) const;
  /// With the last two axes swapped.
  Array transposed() const;
  /// With unsigned integers of the same size, for kernels that only move elements.
  Array as_bits() const;

  /// Whether runs of that many bytes along the axis are aligned vectors.
  bool has_vectors(size_t axis, int64_t bytes = kVectorBytes) const;

  Place place;
};

/// Counts along one axis of a box.
Array position_on(const Shape& shape, size_t axis);
/// For a vector with an element for each position on one axis of a box.
Array along_axis(const Array& vector, const Shape& shape, size_t axis);

struct Arrays {
  Arrays(Kernel::Inputs input_operands, Kernel::Outputs output_operands);

  /// Not `present` if it is omitted.
  const Array& input(size_t index) const;
  const Array& output(size_t index = 0) const { return outputs[index]; }

  std::vector<Array> inputs;
  std::vector<Array> outputs;
};

/// In a kernel's source. Empty for a type that kernels cannot compute with.
std::string_view type_name(DType dtype);

/// The types that have fast kernels.
inline bool is_float(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16;
}

/// The elements of a thread's chunk.
inline int width_for(DType dtype) { return size_of(dtype) <= 2 ? 8 : 4; }

/// Throws if it is 2^31 or more.
int to_int(int64_t size);

Divisor divisor(int64_t value);

/// The operands have strides for the box, or none. The axes are taken in the order that they have in operand `lead`.
Walk<kMostMapOperands> widest_walk(const Shape& shape, std::span<const Array> operands, int width, size_t lead);

template <int kOperands>
void set_walk(Walk<kOperands>& walk, const Shape& shape, std::span<const Array> operands, int width, size_t lead = 0) {
  const Walk<kMostMapOperands> wide = widest_walk(shape, operands, width, lead);
  walk = {wide.chunks, wide.rank, wide.width, wide.inner, wide.vectors};
  for (int axis = 0; axis < wide.rank; ++axis) {
    walk.sizes[axis] = wide.sizes[axis];
    for (int k = 0; k < kOperands; ++k) walk.strides[k][axis] = wide.strides[k][axis];
  }
}

}  // namespace tenspeed::cuda
