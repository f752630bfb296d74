#pragma once

// Operators whose output size depends on the data. One kernel counts, the host allocates, and another writes.

#include "walk.cuh"

namespace tenspeed::cuda {

/// The sum of the counts of the blocks before this one.
INLINE Offset count_before(const int* counts) {
  Offset sum = 0;
  for (unsigned i = thread_index(); i < block_index(); i += kThreads) sum += counts[i];
  return combine_team(sum, kThreads, 1, Add());
}

struct Box {
  INLINE Box(const float* v, bool centred) {
    UNROLL for (int i = 0; i < 2; ++i) {
      low[i] = centred ? v[i] - v[i + 2] / 2 : fminf(v[i], v[i + 2]);
      high[i] = centred ? v[i] + v[i + 2] / 2 : fmaxf(v[i], v[i + 2]);
    }
  }
  INLINE float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  INLINE float overlap(const Box& other, int i) const {
    return fminf(high[i], other.high[i]) - fmaxf(low[i], other.low[i]);
  }

  INLINE float intersection_over_union(const Box& other) const {
    if (overlap(other, 0) <= 0 || overlap(other, 1) <= 0) return 0;
    const float intersection = overlap(other, 0) * overlap(other, 1);
    return intersection / (area() + other.area() - intersection);
  }

  float low[2];
  float high[2];
};

/// A block takes one class of one image, and keeps the best box that is left until there is none. Each thread has a
/// list of its own, in every kThreads-th place of the candidates, which shrinks as boxes are hidden.
INLINE void suppress(const SuppressionArguments& a) {
  struct Entry {
    float score;
    int box;
  };
  const auto better = [](Entry x, Entry y) {
    if (x.box < 0 || y.box < 0) return x.box < 0 ? y : x;
    return (x.score != y.score ? x.score > y.score : x.box < y.box) ? x : y;
  };
  const Offset row = static_cast<Offset>(block_index()) * a.count;
  const float* scores = a.scores + row;
  const float* boxes = a.boxes + static_cast<Offset>(block_index() / a.classes) * a.count * 4;
  const Offset most = a.most != nullptr ? *a.most : 0;
  const float threshold = a.overlap_threshold != nullptr ? *a.overlap_threshold : 0;
  if (!(threshold >= 0 && threshold <= 1)) report(a.sink, Fault::kThreshold, bits_of_float(threshold), 1);
  int* list = a.candidates + row + thread_index();
  int length = 0;
  Entry best{0, -1};
  const auto add = [&](int box) {
    list[length++ * kThreads] = box;
    best = better(best, {scores[box], box});
  };
  for (int box = thread_index(); box < a.count; box += kThreads) {
    if (a.score_threshold != nullptr ? scores[box] > *a.score_threshold : scores[box] == scores[box]) add(box);
  }
  int kept = 0;
  for (; kept < most; ++kept) {
    const int winner = combine_team(best, kThreads, 1, better).box;
    if (winner < 0) break;
    if (thread_index() == 0) a.kept[row + kept] = winner;
    const Box front(boxes + winner * 4LL, a.centred);
    const int earlier = length;
    length = 0;
    best.box = -1;
    for (int i = 0; i < earlier; ++i) {
      const int box = list[i * kThreads];
      if (box != winner && !(front.intersection_over_union(Box(boxes + box * 4LL, a.centred)) > threshold)) add(box);
    }
  }
  if (thread_index() == 0) a.counts[block_index()] = kept;
}

INLINE void list_kept_boxes(const SuppressionArguments& a) {
  Offset* output = a.output + count_before(a.counts) * 3;
  for (Offset i = thread_index(); i < a.counts[block_index()]; i += kThreads) {
    output[i * 3] = block_index() / a.classes;
    output[i * 3 + 1] = block_index() % a.classes;
    output[i * 3 + 2] = a.kept[static_cast<Offset>(block_index()) * a.count + i];
  }
}

/// Counts if there is no output yet, else writes. A thread takes kNonZeroRun neighbours.
template <class T>
INLINE void find_non_zeros(const NonZeroArguments& a) {
  const Offset first = static_cast<Offset>(grid_index()) * kNonZeroRun;
  const Offset end = minimum(first + kNonZeroRun, a.size);
  const auto is_set = [&](Offset i) { return static_cast<Wide<T>>(static_cast<const T*>(a.input)[i]) != 0; };
  int count = 0;
  for (Offset i = first; i < end; ++i) count += is_set(i);
  if (a.output == nullptr) {
    count = combine_team(count, kThreads, 1, Add());
    if (thread_index() == 0) a.counts[block_index()] = count;
    return;
  }
  Offset column = count_before(a.counts);
  int* counts = reinterpret_cast<int*>(shared_memory());
  counts[thread_index()] = count;
  sync_block();
  for (int i = 0; i < thread_index() && count > 0; ++i) column += counts[i];
  for (Offset i = first; i < end; ++i) {
    if (!is_set(i)) continue;
    Offset rest = i;
    for (int axis = a.rank; axis-- > 0; rest /= a.shape[axis]) a.output[axis * a.total + column] = rest % a.shape[axis];
    ++column;
  }
}

}  // namespace tenspeed::cuda
