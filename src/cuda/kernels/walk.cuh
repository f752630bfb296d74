#pragma once

// Finding, reading and writing the chunks of a Walk.

#include "numbers.cuh"

namespace tenspeed::cuda {

/// Divides `x` and returns the remainder.
INLINE unsigned split_off(unsigned& x, const Divisor& by) {
  const unsigned quotient = (high_product(x, by.factor) + x) >> by.shift;
  const unsigned rest = x - quotient * by.value;
  x = quotient;
  return rest;
}

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < kVectorBytes ? sizeof(T) * kWidth : kVectorBytes) Vector {
  T items[kWidth];
};

/// `count` elements that lie `step` apart. The others become zero.
template <class T, class Value, int kWidth>
INLINE void load(Value (&values)[kWidth], const T* from, Offset step, int count, bool is_vector) {
  if (is_vector && count >= kWidth) {
    const Vector<T, kWidth> vector = *reinterpret_cast<const Vector<T, kWidth>*>(from);
    UNROLL for (int i = 0; i < kWidth; ++i) values[i] = vector.items[i];
  } else {
    UNROLL for (int i = 0; i < kWidth; ++i) values[i] = i < count ? static_cast<Value>(from[i * step]) : Value();
  }
}

template <class T, class Value, int kWidth>
INLINE void store(const Value (&values)[kWidth], T* to, Offset step, int count, bool is_vector) {
  if (is_vector && count >= kWidth) {
    Vector<T, kWidth> vector;
    UNROLL for (int i = 0; i < kWidth; ++i) vector.items[i] = static_cast<T>(values[i]);
    *reinterpret_cast<Vector<T, kWidth>*>(to) = vector;
  } else {
    UNROLL for (int i = 0; i < kWidth; ++i) {
      if (i < count) to[i * step] = static_cast<T>(values[i]);
    }
  }
}

template <int kOperands>
struct Chunk {
  INLINE Chunk(const Walk<kOperands>& walk, unsigned index) : walk(walk) {
    const int first = split_off(index, walk.sizes[0]) * walk.width;
    count = minimum(walk.width, walk.inner - first);
    UNROLL for (int k = 0; k < kOperands; ++k) offsets[k] = first * walk.strides[k][0];
    for (int axis = 1; axis < walk.rank; ++axis) {
      const unsigned position = split_off(index, walk.sizes[axis]);
      UNROLL for (int k = 0; k < kOperands; ++k) offsets[k] += position * walk.strides[k][axis];
    }
  }

  INLINE Offset offset(int operand, int element) const { return offsets[operand] + element * walk.strides[operand][0]; }

  /// An operand without a pointer reads as zeros.
  template <class T, class Value, int kWidth>
  INLINE void read(Value (&values)[kWidth], int operand, const void* pointer, Offset further = 0) const {
    load(values, static_cast<const T*>(pointer) + offsets[operand] + further, walk.strides[operand][0],
         pointer != nullptr ? count : 0, walk.vectors >> operand & 1);
  }

  template <class T, class Value, int kWidth>
  INLINE void write(const Value (&values)[kWidth], int operand, void* pointer, Offset further = 0) const {
    store(values, static_cast<T*>(pointer) + offsets[operand] + further, walk.strides[operand][0], count,
          walk.vectors >> operand & 1);
  }

  const Walk<kOperands>& walk;
  int count;
  Offset offsets[kOperands];
};

INLINE unsigned grid_index() { return block_index() * kThreads + thread_index(); }

/// Combines the values of `team` threads that lie `spacing` apart, and gives each the result. All threads of the block
/// must call it. It takes the first `sizeof(T)` bytes a thread of shared memory.
template <class T, class Combine>
INLINE T combine_team(T value, int team, int spacing, const Combine& combine) {
  T* slots = reinterpret_cast<T*>(shared_memory());
  const int self = thread_index();
  const int member = self / spacing & (team - 1);
  for (int half = team / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) slots[self] = value;
    sync_block();
    if (member < half) value = combine(value, slots[self + half * spacing]);
  }
  if (member == 0) slots[self] = value;
  sync_block();
  value = slots[self - member * spacing];
  sync_block();
  return value;
}

struct Add {
  template <class T>
  INLINE T operator()(T x, T y) const {
    return x + y;
  }
};

struct Larger {
  template <class T>
  INLINE T operator()(T x, T y) const {
    return maximum(x, y);
  }
};

}  // namespace tenspeed::cuda
