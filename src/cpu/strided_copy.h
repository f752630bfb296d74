#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/loop_nest.h"
#include "runtime/kernel.h"

namespace tenspeed::cpu {

/// A copy of a numeric tensor that is not empty, between any strides.
class StridedCopy {
 public:
  StridedCopy(const Kernels& kernels, const Operand& source, const Strides& target_strides, int threads);
  void operator()(const void* source, void* target) const;

 private:
  const Kernels& kernels_;
  int64_t element_size_;
  int threads_;
  LoopNest nest_;
};

KernelPtr make_copy_kernel(const Kernels& kernels);

}  // namespace tenspeed::cpu
