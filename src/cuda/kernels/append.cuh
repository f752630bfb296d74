#pragma once

#include "numbers.cuh"

namespace tenspeed::cuda {

/// A block takes one token. The queries go to [batch, heads, tokens, depth].
template <class T>
INLINE void append(const AppendArguments& a) {
  const int sample = block_index() / a.tokens;
  const int token = block_index() % a.tokens;
  const Offset length = a.last_positions[sample] + 1LL;
  if (length < 0 || length > a.most_length) return report(a.sink, Fault::kLength, length - 1, a.most_length);
  const int slot = maximum(static_cast<int>(length) - a.tokens, 0) + token;
  Offset position = slot;
  if (a.positions != nullptr)
    position = a.positions_are_consecutive ? a.positions[0] + token : a.positions[block_index()];
  if (a.pairs > 0 && (position < 0 || position >= a.table_rows))
    return report(a.sink, Fault::kIndex, position, a.table_rows);
  UNROLL for (int part = 0; part < 3; ++part) {
    const int heads = part == 0 ? a.heads : a.shared_heads;
    const Offset rows = part == 0 ? a.tokens : a.capacity;
    const int row = part == 0 ? token : slot;
    const T* source =
        static_cast<const T*>(a.sources[part]) + sample * a.sample_steps[part] + token * a.token_steps[part];
    for (int i = thread_index(); i < heads * a.depth && row < rows; i += kThreads) {
      const int column = i % a.depth;
      float x = source[i];
      if (part != 2 && column < 2 * a.pairs) {
        const bool is_second = a.interleaved ? column % 2 == 1 : column >= a.pairs;
        const int distance = a.interleaved ? 1 : a.pairs;
        const Offset angle = position * a.pairs + (a.interleaved ? column / 2 : column % a.pairs);
        const float partner = is_second ? static_cast<float>(source[i - distance]) : -source[i + distance];
        x = x * static_cast<const T*>(a.cos)[angle] + partner * static_cast<const T*>(a.sin)[angle];
      }
      static_cast<T*>(a.targets[part])[((sample * heads + i / a.depth) * rows + row) * a.depth + column] =
          static_cast<T>(x);
    }
  }
}

}  // namespace tenspeed::cuda
