#pragma once

#include <vector>

#include "cuda/products/product.h"

namespace tenspeed::cuda {

/// cuDNN's engines for a channels-last convolution of images. If `fuses`, they compute the epilogue too; if not, a
/// generated kernel follows. None if it has no such engine.
std::vector<Candidate> cudnn_candidates(CudaDevice& device, const Product& product, bool fuses, const Search& search);

}  // namespace tenspeed::cuda
