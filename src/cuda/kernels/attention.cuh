#pragma once

// Attention that holds only one block of scores at a time, with a running maximum and sum for each query.

#include "tensor_cores.cuh"
#include "walk.cuh"

namespace tenspeed::cuda {

constexpr int kAttentionThreads = 128;

template <class T, class Mask>
struct Head {
  using Operand = AttentionArguments::Operand;

  INLINE Head(const AttentionArguments& a, unsigned index) : a(a), place(a.heads, index), length(a.keys) {
    if (a.pointers[Operand::kLastPosition] == nullptr) return;
    length = clamp(*row<int>(Operand::kLastPosition, 0), -1, a.most_length - 1) + 1;
    cached = maximum(length - a.queries, 0);
  }

  template <class Element = T>
  INLINE Element* row(int operand, int index) const {
    return static_cast<Element*>(a.pointers[operand]) + place.offsets[operand] + index * a.rows[operand];
  }

  /// The keys that a query sees.
  INLINE int end_of(int query) const { return a.causal ? minimum(cached + query + 1, length) : length; }
  INLINE int first_of(int query) const { return a.window > 0 ? maximum(end_of(query) - a.window, 0) : 0; }

  INLINE float score(float product, int query, int key) const {
    if (query >= a.queries || key < first_of(query) || key >= end_of(query)) return -infinity();
    float x = product * a.scale;
    if (a.cap > 0) x = a.cap * tanhf(x / a.cap);
    if (a.pointers[Operand::kKeep] != nullptr) {
      if (row<bool>(Operand::kKeep, query)[key * a.columns[Operand::kKeep]] == (a.invert_keep != 0)) x = a.fill;
    }
    if (a.pointers[Operand::kMask] != nullptr) x += row<Mask>(Operand::kMask, query)[key * a.columns[Operand::kMask]];
    return x;
  }

  INLINE float result(float total, float sum) const {
    const bool is_zero = sum == 0 ? a.nan_to_zero || a.hidden_to_zero : a.nan_to_zero && sum != sum;
    return is_zero ? 0 : total / sum;
  }

  const AttentionArguments& a;
  Chunk<Operand::kOperands> place;
  int length;
  int cached = 0;
};

/// What is subtracted from scores. While all are minus infinity, their weights are to be 0 and not NaN.
INLINE float reference_for(float largest) { return largest == -infinity() ? 0 : largest; }

/// For any strides and sizes. A block takes one query. Its shared memory holds two floats a thread, the query, and the
/// totals.
template <class T, class Mask>
INLINE void attend_to_one(const AttentionArguments& a) {
  using Operand = AttentionArguments::Operand;
  constexpr int kRun = kVectorBytes / sizeof(T);
  unsigned rest = block_index();
  const int query = split_off(rest, a.query_blocks);
  const Head<T, Mask> head(a, rest);
  const int self = thread_index();
  float* weights = reinterpret_cast<float*>(shared_memory()) + kAttentionThreads;
  float* q = weights + kAttentionThreads;
  float* totals = q + a.depth;
  for (int i = self; i < a.depth; i += kAttentionThreads)
    q[i] = head.row(Operand::kQuery, query)[i * a.columns[Operand::kQuery]];
  for (int i = self; i < a.width; i += kAttentionThreads) totals[i] = 0;
  sync_block();
  float largest = -infinity();
  float sum = 0;
  const int end = head.end_of(query);
  for (int first = head.first_of(query); first < end; first += kAttentionThreads) {
    float product = 0;
    for (int i = 0; i < a.depth && first + self < end; i += kRun) {
      float k[kRun];
      load(k, head.row(Operand::kKey, first + self) + i * a.columns[Operand::kKey], a.columns[Operand::kKey],
           a.depth - i, a.heads.vectors >> Operand::kKey & 1);
      UNROLL for (int j = 0; j < kRun; ++j) product = i + j < a.depth ? fmaf(q[i + j], k[j], product) : product;
    }
    const float score = head.score(product, query, first + self);
    const float before = largest;
    largest = maximum(largest, combine_team(score, kAttentionThreads, 1, Larger()));
    const float decay = quick_exp(before - reference_for(largest));
    weights[self] = quick_exp(score - reference_for(largest));
    sum = sum * decay + combine_team(weights[self], kAttentionThreads, 1, Add());
    const int count = minimum(end - first, +kAttentionThreads);
    for (int i = self; i < a.width; i += kAttentionThreads) {
      const T* v = head.row(Operand::kValue, first) + i * a.columns[Operand::kValue];
      float total = totals[i] * decay;
      for (int key = 0; key < count; ++key) total = fmaf(weights[key], v[key * a.rows[Operand::kValue]], total);
      totals[i] = total;
    }
  }
  for (int i = self; i < a.width; i += kAttentionThreads) {
    head.row(Operand::kOutput, query)[i * a.columns[Operand::kOutput]] = static_cast<T>(head.result(totals[i], sum));
  }
}

/// On the tensor cores, for 16-bit floats in aligned rows of at most kDepth elements. A warp takes 16 queries. Shared
/// memory holds 64 rows each of queries, keys and values.
template <class T, class Mask, int kDepth>
class TiledAttention {
 public:
  static INLINE void run(const AttentionArguments& a) {
    unsigned rest = block_index();
    const int first_query = split_off(rest, a.query_blocks) * kSide;
    TiledAttention(a, rest, first_query).attend();
  }

 private:
  using Operand = AttentionArguments::Operand;
  static constexpr int kSide = 64;
  static constexpr int kPitch = kDepth * sizeof(T) + kVectorBytes;
  static constexpr int kSteps = kDepth / 16;

  INLINE TiledAttention(const AttentionArguments& a, unsigned head, int first_query)
      : a_(a), head_(a, head), first_query_(first_query) {}

  static INLINE char* tile_of(int operand) { return shared_memory() + (operand - Operand::kQuery) * kSide * kPitch; }
  /// A lane has two queries.
  INLINE int query_of(int half) const {
    return first_query_ + thread_index() / kWarp * 16 + lane_index() / 4 + half * 8;
  }

  INLINE void fetch(int operand, int first, int end) const {
    constexpr int kRuns = kDepth / 8;
    UNROLL for (int i = 0; i < kSide * kRuns / kAttentionThreads; ++i) {
      const int row = (i * kAttentionThreads + thread_index()) / kRuns;
      const int run = (i * kAttentionThreads + thread_index()) % kRuns;
      const bool exists = first + row < end && run * 8 < a_.depth;
      start_copy(tile_of(operand) + row * kPitch + run * kVectorBytes,
                 exists ? head_.row(operand, first + row) + run * 8 : a_.pointers[Operand::kQuery], exists);
    }
    close_copy_group();
  }

  INLINE void attend() {
    const int end = head_.end_of(minimum(first_query_ + kSide, a_.queries) - 1);
    const int first = head_.first_of(first_query_);
    fetch(Operand::kQuery, first_query_, a_.queries);
    fetch(Operand::kKey, first, end);
    // The values arrive while the scores are computed, and the next keys while the values are summed.
    for (int key = first; key < end; key += kSide) {
      float scores[kSide / 8][4] = {};
      wait_for_copies<0>();
      sync_block();
      fetch(Operand::kValue, key, end);
      multiply_keys(scores);
      to_weights(scores, key);
      wait_for_copies<0>();
      sync_block();
      if (key + kSide < end) fetch(Operand::kKey, key + kSide, end);
      add_values(scores);
    }
    wait_for_copies<0>();
    write_result();
  }

  INLINE void multiply_keys(float (&scores)[kSide / 8][4]) const {
    UNROLL for (int step = 0; step < kSteps; ++step) {
      unsigned q[4];
      load_rows(q, tile_of(Operand::kQuery) + thread_index() / kWarp * 16 * kPitch + step * kStepBytes, kPitch);
      UNROLL for (int j = 0; j < kSide / 8; j += 2) {
        unsigned k[4];
        load_columns(k, tile_of(Operand::kKey) + j * 8 * kPitch + step * kStepBytes, kPitch);
        multiply<T>(scores[j], q, k[0], k[1]);
        multiply<T>(scores[j + 1], q, k[2], k[3]);
      }
    }
  }

  INLINE void to_weights(float (&scores)[kSide / 8][4], int first_key) {
    UNROLL for (int half = 0; half < 2; ++half) {
      float largest = largest_[half];
      UNROLL for (int j = 0; j < kSide / 4; ++j) {
        float& score = scores[j / 2][half * 2 + j % 2];
        score = head_.score(score, query_of(half), first_key + j / 2 * 8 + lane_index() % 4 * 2 + j % 2);
        largest = fmaxf(largest, score);
      }
      largest = fmaxf(largest, from_lane_xor(largest, 1));
      largest = fmaxf(largest, from_lane_xor(largest, 2));
      const float decay = quick_exp(largest_[half] - reference_for(largest));
      largest_[half] = largest;
      sums_[half] *= decay;
      UNROLL for (int j = 0; j < kDepth / 4; ++j) totals_[j / 2][half * 2 + j % 2] *= decay;
      UNROLL for (int j = 0; j < kSide / 4; ++j) {
        float& score = scores[j / 2][half * 2 + j % 2];
        sums_[half] += score = quick_exp(score - reference_for(largest));
      }
    }
  }

  /// Two tiles of sums have the layout of one left factor.
  INLINE void add_values(const float (&weights)[kSide / 8][4]) {
    UNROLL for (int step = 0; step < kSide / 16; ++step) {
      unsigned p[4];
      UNROLL for (int i = 0; i < 4; ++i) {
        const float(&tile)[4] = weights[2 * step + i / 2];
        p[i] = T(tile[i % 2 * 2]).bits | static_cast<unsigned>(T(tile[i % 2 * 2 + 1]).bits) << 16;
      }
      UNROLL for (int j = 0; j < kDepth / 8; j += 2) {
        unsigned v[4];
        load_upright_columns(v, tile_of(Operand::kValue) + step * 16 * kPitch + j * kVectorBytes, kPitch);
        multiply<T>(totals_[j], p, v[0], v[1]);
        multiply<T>(totals_[j + 1], p, v[2], v[3]);
      }
    }
  }

  INLINE void write_result() const {
    UNROLL for (int half = 0; half < 2; ++half) {
      float sum = sums_[half] + from_lane_xor(sums_[half], 1);
      sum += from_lane_xor(sum, 2);
      UNROLL for (int j = 0; j < kDepth / 8; ++j) {
        if (query_of(half) >= a_.queries || j * 8 >= a_.depth) continue;
        const float pair[2] = {head_.result(totals_[j][half * 2], sum), head_.result(totals_[j][half * 2 + 1], sum)};
        store(pair, head_.row(Operand::kOutput, query_of(half)) + j * 8 + lane_index() % 4 * 2, 1, 2, true);
      }
    }
  }

  const AttentionArguments& a_;
  Head<T, Mask> head_;
  int first_query_;
  float largest_[2] = {-infinity(), -infinity()};
  float sums_[2] = {};  // of this lane's keys alone
  float totals_[kDepth / 8][4] = {};
};

}  // namespace tenspeed::cuda
