#pragma once

#include <vector>

#include "cuda/products/product.h"

namespace tenspeed::cuda {

/// cuBLASLt's algorithms, with as much of the epilogue as it has. None if it cannot follow the strides.
std::vector<Candidate> cublas_candidates(CudaDevice& device, const Product& product, const Search& search);

}  // namespace tenspeed::cuda
