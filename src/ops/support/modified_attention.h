#pragma once

#include <functional>
#include <string_view>

#include "graph/operation.h"
#include "tenspeed/tensor.h"

namespace tenspeed {

/// The type of FlexAttention's scores and probabilities, for inputs of that type.
DType score_type(const Operation& operation, DType input);

/// Applies the subgraph in that attribute, if the node has one.
using Modifier = std::function<Tensor(std::string_view attribute, const Tensor& scores)>;

/// FlexAttention. It checks its inputs, because no shape rule runs for a node with subgraphs.
Tensor modified_attention(const Operation& operation, const Tensor& query, const Tensor& key, const Tensor& value,
                          const Modifier& modify);

}  // namespace tenspeed
