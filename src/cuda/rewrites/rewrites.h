#pragma once

// What the GPU provider does to a graph, subgraphs included. The result means the same to any provider.
//
// The shared fusions know only float32. So the parts of a model that are in 16-bit floats are widened before them, and
// narrowed again after them.

#include <functional>

#include "graph/graph.h"

namespace tenspeed::cuda {

using Claims = std::function<bool(const Node&)>;

/// A convolution or a matrix product.
bool is_product(const Node& node);

/// Makes arithmetic on 16-bit floats float32, between marked Casts.
void widen(Graph& graph);

/// Undoes `widen`. With `to_float16`, products of float32 become float16 too, and so does what can safely follow them.
/// A fused node's body stays float32 inside.
void narrow(Graph& graph, bool to_float16);

/// A product with 16-bit weights takes the sum that follows it, which the shared pass leaves to the CPU's kernel.
void fuse_residuals(Graph& graph);

/// Products of one input with constant weights become one, whose result is split by views.
void merge_siblings(Graph& graph, const Claims& claims);

/// Element-wise nodes of any type, Casts among them, become one loop. A norm takes the Casts around it.
void merge_maps(Graph& graph, const Claims& claims);

/// Constant weights are stored with their depth innermost, and read through a Transpose, which is a view.
void pack_weights(Graph& graph, const Claims& claims);

}  // namespace tenspeed::cuda
