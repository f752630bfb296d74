#pragma once

#include <optional>
#include <vector>

#include "cuda/products/product.h"

namespace tenspeed::cuda {

/// Made-up operands of a product on the GPU, and the right answer for them.
class Trial {
 public:
  Trial(CudaDevice& device, const Product& product);

  /// Of one run inside a graph. Nothing if it fails.
  std::optional<double> seconds(const Launch& launch);
  bool is_right(const Launch& launch);

 private:
  void* allocate(const Array& array);
  void fill(const Array& array, float amplitude);
  Frame frame_for(const Launch& launch);

  CudaDevice& device_;
  const Product& product_;
  CudaStream stream_;
  std::vector<std::shared_ptr<void>> blocks_;
  std::shared_ptr<void> workspace_;
  size_t workspace_bytes_ = 0;
  std::vector<void*> inputs_;
  void* output_ = nullptr;
  Array expected_;
};

}  // namespace tenspeed::cuda
