#pragma once

// How `expand_contrib` writes out each family of operators. A node that is given has a float32 result and has passed
// its shape rule. The recipe is empty for one of another family, or in a rare form.

#include "passes/builder.h"

namespace tenspeed::passes {

Builder::Recipe contrib_attention(const Node& node);
Builder::Recipe contrib_norm(const Node& node);

/// `x + addend`, or `x` if that is null.
inline Edge* plus(Builder& builder, Edge* x, Edge* addend) {
  return addend != nullptr ? builder.op("Add", {x, addend}) : x;
}

}  // namespace tenspeed::passes
