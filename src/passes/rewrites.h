#pragma once

// Every rewrite, each defined in the file of its name. It looks at one node, and at the nodes that lead up to it.

#include <optional>

#include "passes/patch.h"

namespace tenspeed::passes {

// In basic/.
std::optional<Patch> remove_dead_node(const Node& root);
std::optional<Patch> remove_redundant_node(const Node& root);
std::optional<Patch> remove_expand(const Node& root);
std::optional<Patch> prune_captures(const Node& root);
std::optional<Patch> inline_if(const Node& root);
std::optional<Patch> fold_constants(const Node& root);
/// Puts its results in the place of a node whose inputs are constants.
Patch evaluated(const Node& root);
/// Leaves a weight that is transposed or widened only for a product, which `fuse_matmul` reads as it lies.
std::optional<Patch> fold_constants_but_weights(const Node& root);
std::optional<Patch> fold_shapes(const Node& root);
std::optional<Patch> fold_reshape_target(const Node& root);
std::optional<Patch> resolve_cast_like(const Node& root);
std::optional<Patch> merge_transposes(const Node& root);
std::optional<Patch> unflatten_transpose(const Node& root);
/// It remembers the nodes that it has seen; a sweep over a graph uses a fresh copy.
Rewrite merge_duplicates();

// In extended/. Those that take an opset write standard operators of it.
/// It remembers the Casts that it has added.
Rewrite widen_half(int64_t opset);
Rewrite expand_contrib(int64_t opset);
Rewrite expand_product(int64_t opset);
std::optional<Patch> expand_attention(const Node& root);
std::optional<Patch> unflatten_scores(const Node& root);
std::optional<Patch> group_heads(const Node& root);
std::optional<Patch> fold_conv_pad(const Node& root);
std::optional<Patch> fold_conv_affine(const Node& root);
std::optional<Patch> unflatten_gemm(const Node& root);
std::optional<Patch> fuse_gelu(const Node& root);
std::optional<Patch> fuse_silu(const Node& root);
std::optional<Patch> fuse_hard_swish(const Node& root);
std::optional<Patch> fuse_layer_norm(const Node& root);
std::optional<Patch> fuse_log_softmax(const Node& root);
std::optional<Patch> merge_masks(const Node& root);
std::optional<Patch> fuse_attention(const Node& root);
std::optional<Patch> fuse_matmul(const Node& root);
std::optional<Patch> hoist_activation(const Node& root);
/// It remembers the order of the nodes.
Rewrite fuse_epilogue();
std::optional<Patch> fuse_expansion(const Node& root);
/// For a sweep from the last node to the first.
std::optional<Patch> fuse_elementwise(const Node& root);

// In quantized/.
Rewrite expand_quantized(int64_t opset);
std::optional<Patch> sink_dequantize(const Node& root);
std::optional<Patch> hoist_quantize(const Node& root);
std::optional<Patch> tabulate(const Node& root);
std::optional<Patch> use_integer_product(const Node& root);
std::optional<Patch> use_block_weights(const Node& root);
std::optional<Patch> fuse_integer_product(const Node& root);
std::optional<Patch> fuse_quantized_average(const Node& root);
std::optional<Patch> fold_dequantize(const Node& root);
/// Leaves all that a product could take as its weights or its bias.
std::optional<Patch> fold_dequantized_scalar(const Node& root);
std::optional<Patch> fuse_integer_epilogue(const Node& root);

}  // namespace tenspeed::passes
