#pragma once

#include <optional>
#include <string>

#include "cuda/lowering/map.h"
#include "graph/graph.h"
#include "ops/window.h"

namespace tenspeed::cuda {

struct Convolution {
  /// Its input is the image that is read, even if the convolution is transposed.
  Window window;
  int64_t groups = 1;
  bool is_transposed = false;
};

/// Of weights with a few bits. The stride of their columns counts bytes.
struct Packing {
  int64_t bits;
  int64_t block;
  Array scales;
  Array zeros;
};

/// `c = epilogue(a @ b)` for matrices with the same batch axes, or a convolution of the image `a` with the weights `b`.
/// Bias and residual have strides for `c`, whose columns or channels are dense.
struct Product {
  Array a = {};
  Array b = {};
  Array c = {};
  Array bias = {};
  Array residual = {};
  Epilogue epilogue = {};
  std::optional<Convolution> convolution = std::nullopt;
  std::optional<Packing> packing = std::nullopt;
  /// Whether these matrices stand for a pointwise convolution.
  bool is_of_convolution = false;

  // Of each matrix in the batch, or each group.
  int64_t rows() const;
  int64_t columns() const;
  int64_t depth() const;
  int64_t batches() const;

  /// Whether an operand's address may differ from run to run.
  bool moves() const { return a.moves || b.moves || c.moves || bias.moves || residual.moves; }
};

/// All that the speed of a kernel for it depends on.
std::string to_string(const Product& product);

/// One of the ways to compute a product. Its family can build it again from the index.
struct Candidate {
  int index;
  Launch launch;
};

/// Which of a library's suggestions to take, counted from its best.
struct Search {
  int first = 0;
  size_t count = 1;
  /// Allows those that take a compiler's time to build.
  bool may_compile = false;
};

Epilogue epilogue_of(const Operation& operation);

/// Applies the epilogue to `c` in place, for a library that cannot.
Launch epilogue_launch(CudaDevice& device, const Product& product);

bool may_use_tensor_cores(const CudaDevice& device, DType dtype);

/// Refuses the node unless its output and that many of its inputs are of one fast type.
void need_product_types(const Node& node, size_t input_count);

/// Libraries want their workspace aligned to this, which is more than the arena gives.
constexpr size_t kWorkspaceAlignment = 256;

inline size_t with_room_to_align(size_t bytes) { return bytes == 0 ? 0 : bytes + kWorkspaceAlignment; }

inline void* aligned_workspace(const Frame& frame) {
  if (frame.workspace == nullptr) return nullptr;
  return static_cast<std::byte*>(frame.workspace) +
         (0 - reinterpret_cast<uintptr_t>(frame.workspace)) % kWorkspaceAlignment;
}

}  // namespace tenspeed::cuda
