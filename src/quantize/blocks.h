#pragma once

#include "quantize/block_fit.h"
#include "quantize/job.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

struct BlockOptions {
  /// The usual types are MatMul and Gemm; Gather may be chosen too.
  NodeFilter nodes;
  /// Nodes that are quantised whatever `op_types` says.
  Names included = {};
  BlockFormat format;
  /// MatMulNBits's attribute; 4 lets an engine round the activations to 8 bits, and 0 leaves it out.
  int64_t accuracy_level = 0;
  /// A DequantizeLinear before each MatMul, in place of MatMulNBits. Only for 4 bits.
  bool qdq_form = false;
};

/// Rounds weights to a few bits, with a grid for each block, in subgraphs too. Returns the changed nodes.
Names quantize_blocks(Model& model, const BlockOptions& options, const Job& job);

}  // namespace tenspeed::quantize
