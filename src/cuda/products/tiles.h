#pragma once

// The generated kernels for products. They serve any product.

#include <atomic>
#include <vector>

#include "cuda/products/product.h"

namespace tenspeed::cuda {

/// One for each size of tile that suits the product, or only that of the index.
std::vector<Candidate> tile_candidates(CudaDevice& device, const Product& product,
                                       std::optional<int> index = std::nullopt);

/// Such as "64x32".
std::string tile_name(int index);

/// Without the tensor cores, to check the others against.
Launch exact_launch(CudaDevice& device, const Product& product);

/// The tile that a node used for its previous shape, or -1.
struct LastTile {
  std::atomic<int> index = -1;
};

/// With the tile that should be fastest. If that has yet to be compiled, the node's last one serves meanwhile.
Launch quickest_tile_launch(CudaDevice& device, const Product& product, LastTile& last);

}  // namespace tenspeed::cuda
