#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tenspeed::cuda {

enum class Family : uint8_t { Tile, Cublas, CudnnFused, Cudnn };

/// The candidate that was fastest for a product.
struct Choice {
  Family family = Family::Tile;
  int index = 0;
  double seconds = 0;
};

/// By the products' descriptions.
using Choices = std::map<std::string, Choice>;

}  // namespace tenspeed::cuda
