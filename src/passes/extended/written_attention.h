#pragma once

// Attention in standard operators, written so that `fuse_attention` finds it.

#include "passes/builder.h"

namespace tenspeed::passes {

/// Tensors are float32 [batch, heads, tokens, size]. Masks broadcast to the scores, have a known rank, and may be null.
/// A query whose scores are all minus infinity gets zeros.
struct WrittenAttention {
  Edge* q = nullptr;
  Edge* k = nullptr;
  Edge* v = nullptr;
  /// False only if `k` and `v` have as many heads as `q`.
  bool may_share_heads = false;
  float scale = 1;
  float soft_cap = 0;
  Edge* bias = nullptr;
  /// Bool. Other keys count for nothing, even if their scores are NaN.
  Edge* visible = nullptr;
  /// A query sees keys up to its own index plus the one element of this.
  Edge* causal_offset = nullptr;

  /// Sets `bias`, whose elements of minus infinity are not visible.
  void set_bias(Builder& builder, Edge* addend);
  /// Gives [batch, heads, queries, size].
  Edge* write(Builder& builder) const;
};

/// The size of that axis, which counts from the end if negative, or 0 unless it is constant.
int64_t fixed_size(const Edge* edge, int64_t axis);

/// From [batch, tokens, heads * size], with a constant last axis.
Edge* split_heads(Builder& builder, Edge* x, int64_t heads);
Edge* merge_heads(Builder& builder, Edge* x);

/// `fresh` after the tokens of `past`, which may be null.
Edge* after_past(Builder& builder, Edge* past, Edge* fresh);
Edge* past_length(Builder& builder, Edge* past);

}  // namespace tenspeed::passes
