// GroupQueryAttention in float32, but for its quantised and sliding caches and its output of the scores.

#include <cmath>
#include <cstring>
#include <utility>

#include "core/convert.h"
#include "cpu/gemm.h"
#include "cpu/lowering.h"
#include "ops/schema.h"
#include "ops/support/grouped_attention_inputs.h"

namespace tenspeed::cpu {
namespace {

using namespace grouped_attention;

// A task takes the queries of one group, for as many tokens as make about this many rows.
constexpr int64_t kTaskRows = 48;
// Fewer would not repay packing the keys and values.
constexpr int64_t kLeastPackingRows = 4;

class Run {
 public:
  Run(const Kernels& kernels, const Operation& op, Kernel::Inputs inputs, Kernel::Outputs outputs, int threads)
      : kernels_(kernels),
        batch_(outputs[0].shape[0]),
        tokens_(outputs[0].shape[1]),
        heads_(op.get_int("num_heads")),
        shared_heads_(op.get_int("kv_num_heads")),
        group_(heads_ / shared_heads_),
        depth_(outputs[0].shape[2] / heads_),
        total_(int_at(*inputs[kTotalLength].known)),
        capacity_(outputs[1].shape[2]),
        window_(op.get_int("local_window_size", -1)),
        is_causal_(op.get_bool("causal", true)),
        is_interleaved_(op.get_bool("rotary_interleaved")),
        is_smooth_(op.get_int("smooth_softmax", 0) == 1),
        scale_(op.get_float("scale", 0) != 0 ? op.get_float("scale") : 1 / std::sqrt(static_cast<float>(depth_))),
        cap_(op.get_float("softcap", 0)),
        epsilons_{op.get_float("q_norm_epsilon", op.get_float("qk_norm_epsilon", 1e-6F)),
                  op.get_float("k_norm_epsilon", op.get_float("qk_norm_epsilon", 1e-6F))},
        task_tokens_(std::min(tokens_, std::max<int64_t>(kTaskRows / group_, 1))),
        packs_(tokens_ * group_ >= kLeastPackingRows),
        score_pitch_(round_up(total_ + 1, kernels.lanes)) {
    for (size_t i = 0; i < inputs.size(); ++i) given_ |= inputs[i].present() ? 1U << i : 0;
    for (const size_t i : {kQuery, kKey, kValue}) {
      const Operand& rows = inputs[has(kKey) ? i : size_t{kQuery}];
      pitches_[i] = row_pitch(rows.shape, rows.strides);
    }
    if (has(kPastKey)) past_ = inputs[kPastKey].shape[2];
    if (op.get_bool("do_rotary")) table_ = inputs[kCos].shape;
    if (has(kScoreBias)) bias_shape_ = inputs[kScoreBias].shape;
    const auto keys = static_cast<double>(batch_ * total_ * depth_);
    threads_ =
        threads_for(keys * static_cast<double>(2 * heads_ * tokens_ + 4 * kCostOfElement * shared_heads_), threads);
    rows_ = workspace_.add<float>(task_tokens_ * group_ * depth_, threads_);
    scores_ = workspace_.add<float>(checked_multiply(task_tokens_ * group_, score_pitch_), threads_);
    packed_keys_ = workspace_.add<float>(packs_ ? packed_size(kernels, depth_, total_) : 0, threads_);
    packed_values_ = workspace_.add<float>(packs_ ? packed_size(kernels, total_, depth_) : 0, threads_);
    packed_cache_ = workspace_.add<int64_t>(1, threads_);
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Frame& frame) const {
    for (int64_t sample = 0; sample < batch_; ++sample) check(frame, sample);
    const int64_t caches = batch_ * shared_heads_;
    parallel_for(threads_, 2 * caches, [&](int64_t index, int /*thread*/) {
      extend_cache(frame, index / 2, index % 2 == 0 ? kKey : kValue);
    });
    for (int thread = 0; thread < threads_; ++thread) *packed_cache_.in(frame.workspace, thread) = -1;
    const int64_t blocks = ceil_div(tokens_, task_tokens_);
    parallel_for(threads_, caches * blocks, [&](int64_t index, int thread) {
      const int64_t token = index % blocks * task_tokens_;
      attend(frame, index / blocks, token, std::min(task_tokens_, tokens_ - token), thread);
    });
  }

 private:
  /// The keys that a token sees.
  struct Range {
    int64_t first;
    int64_t end;
  };

  bool has(size_t input) const { return (given_ >> input & 1) != 0; }
  int64_t length_of(const Frame& frame, int64_t sample) const {
    return frame.input<int32_t>(kLastPositions)[sample] + int64_t{1};
  }
  int64_t cached_in(const Frame& frame, int64_t sample) const {
    return std::max<int64_t>(length_of(frame, sample) - tokens_, 0);
  }

  int64_t position_of(const Frame& frame, int64_t sample, int64_t token) const {
    if (!has(kPositions)) return cached_in(frame, sample) + token;
    const auto* given = frame.input<int64_t>(kPositions);
    return tokens_ == total_ ? given[0] + token : given[sample * tokens_ + token];
  }

  Range range_of(const Frame& frame, int64_t sample, int64_t token) const {
    const int64_t length = length_of(frame, sample);
    const int64_t end = is_causal_ ? std::min(cached_in(frame, sample) + token + 1, length) : length;
    return {window_ > 0 ? std::max<int64_t>(end - window_, 0) : 0, end};
  }

  void check(const Frame& frame, int64_t sample) const {
    const int64_t length = length_of(frame, sample);
    const int64_t most = std::min(total_, past_ + tokens_);
    require(length >= 0 && length <= most, "seqlens_k must be below {}, and -1 or more, got {}", most, length - 1);
    for (int64_t token = 0; token < tokens_ && !table_.empty(); ++token) {
      const int64_t position = position_of(frame, sample, token);
      require(position >= 0 && position < table_[0], "a position must be between 0 and {}, got {}", table_[0] - 1,
              position);
    }
  }

  /// Copies neighbouring heads of one token's query, key or value, with their norm and their rotation.
  void project(const Frame& frame, size_t kind, int64_t sample, int64_t token, int64_t head, int64_t count,
               float* target) const {
    const int64_t before = has(kKey) || kind == kQuery ? 0 : heads_ + (kind == kValue ? shared_heads_ : 0);
    const float* source = frame.input(has(kKey) ? kind : size_t{kQuery}) + (sample * tokens_ + token) * pitches_[kind] +
                          (before + head) * depth_;
    if (kind != kValue && has(kQueryNorm)) {
      kernels_.normalize({source, depth_, target, depth_, count, depth_, frame.input(kQueryNorm + kind), nullptr,
                          epsilons_[kind], false});
    } else {
      std::memcpy(target, source, count * depth_ * sizeof(float));
    }
    if (kind == kValue || table_.empty()) return;
    const int64_t pairs = table_[1];
    const float* cos = frame.input(kCos) + position_of(frame, sample, token) * pairs;
    const float* sin = frame.input(kSin) + position_of(frame, sample, token) * pairs;
    const auto rotate = [&](float* __restrict real, float* __restrict imaginary, int64_t step) {
      for (int64_t i = 0; i < pairs; ++i) {
        const float before_turn = real[i * step];
        real[i * step] = cos[i] * before_turn - sin[i] * imaginary[i * step];
        imaginary[i * step] = sin[i] * before_turn + cos[i] * imaginary[i * step];
      }
    };
    for (float* row = target; row < target + count * depth_; row += depth_) {
      is_interleaved_ ? rotate(row, row + 1, 2) : rotate(row, row + pairs, 1);
    }
  }

  /// Where the past and the present are one buffer, only the new tokens are written.
  void extend_cache(const Frame& frame, int64_t cache, size_t kind) const {
    const int64_t sample = cache / shared_heads_;
    const int64_t cached = cached_in(frame, sample);
    const int64_t end = std::min(cached + tokens_, capacity_);
    const float* past = has(kPastKey) ? frame.input(kPastKey + kind - kKey) : nullptr;
    float* present = frame.output(kind) + cache * capacity_ * depth_;
    if (past != frame.output(kind) || past_ != capacity_) {
      if (cached > 0) std::memcpy(present, past + cache * past_ * depth_, cached * depth_ * sizeof(float));
      std::fill(present + end * depth_, present + capacity_ * depth_, 0.0F);
    }
    for (int64_t row = cached; row < end; ++row) {
      project(frame, kind, sample, row - cached, cache % shared_heads_, 1, present + row * depth_);
    }
  }

  void attend(const Frame& frame, int64_t cache, int64_t token, int64_t tokens, int thread) const {
    const int64_t sample = cache / shared_heads_;
    const int64_t head = cache % shared_heads_ * group_;
    const int64_t rows = tokens * group_;
    float* queries = rows_.in(frame.workspace, thread);
    float* scores = scores_.in(frame.workspace, thread);
    for (int64_t i = 0; i < tokens; ++i)
      project(frame, kQuery, sample, token + i, head, group_, queries + i * group_ * depth_);

    // Only the keys from `origin` on are packed, and the task starts at a whole panel of them.
    const int64_t width = kernels_.panel_width;
    const int64_t origin = range_of(frame, sample, 0).first;
    const int64_t packed_count = length_of(frame, sample) - origin;
    const int64_t skipped = (range_of(frame, sample, token).first - origin) / width * width;
    const int64_t count = range_of(frame, sample, token + tokens - 1).end - origin - skipped;
    const float* keys = frame.output(kKey) + (cache * capacity_ + origin) * depth_;
    const float* values = frame.output(kValue) + (cache * capacity_ + origin) * depth_;
    float* packed_keys = packed_keys_.in(frame.workspace, thread);
    float* packed_values = packed_values_.in(frame.workspace, thread);
    const bool packs = packs_ && count > 0;
    if (packs && std::exchange(*packed_cache_.in(frame.workspace, thread), cache) != cache) {
      kernels_.pack(keys, 1, depth_, depth_, packed_count, packed_keys, depth_ * width);
      kernels_.pack(values, depth_, 1, packed_count, depth_, packed_values, packed_count * width);
    }

    if (packs) {
      multiply(kernels_, {.rows = rows,
                          .columns = round_up(count, kernels_.lanes),
                          .depth = depth_,
                          .a = queries,
                          .a_pitch = depth_,
                          .b = packed_keys + skipped * depth_,
                          .panel_stride = depth_ * width,
                          .c = scores,
                          .c_pitch = score_pitch_});
    }
    for (int64_t row = 0; row < rows && !packs; ++row) {
      kernels_.dot_rows(queries + row * depth_, keys + skipped * depth_, count, depth_, scores + row * score_pitch_);
    }
    for (int64_t i = 0; i < tokens && count > 0; ++i) {
      to_probabilities(frame, sample, head, token + i, {origin + skipped, origin + skipped + count},
                       scores + i * group_ * score_pitch_);
    }
    float* results = queries;
    if (packs) {
      multiply(kernels_, {.rows = rows,
                          .columns = depth_,
                          .depth = count,
                          .a = scores,
                          .a_pitch = score_pitch_,
                          .b = packed_values + skipped * width,
                          .panel_stride = packed_count * width,
                          .c = results,
                          .c_pitch = depth_});
    }
    for (int64_t row = 0; row < rows && !packs; ++row) {
      kernels_.combine_rows(scores + row * score_pitch_, values + skipped * depth_, count, depth_,
                            results + row * depth_);
    }
    kernels_.copy(results, group_ * depth_, 1, frame.output() + ((sample * tokens_ + token) * heads_ + head) * depth_,
                  heads_ * depth_, 1, tokens, group_ * depth_);
  }

  /// For the rows of one token, which have the scores of the keys in `held`.
  void to_probabilities(const Frame& frame, int64_t sample, int64_t head, int64_t token, Range held,
                        float* scores) const {
    const Range seen = range_of(frame, sample, token);
    const int64_t count = seen.end - seen.first;
    float* first = scores + seen.first - held.first;
    SoftmaxRows softmax{first, score_pitch_, first, score_pitch_, group_, count, cap_ > 0 ? cap_ : scale_};
    if (has(kScoreBias)) {
      const int64_t matrix = sample % bias_shape_[0] * bias_shape_[1] + head % bias_shape_[1];
      softmax.mask = frame.input(kScoreBias) + (matrix * tokens_ + token) * total_ + seen.first;
      softmax.mask_pitch = bias_shape_[1] > 1 ? tokens_ * total_ : 0;
    }
    const bool has_sink = has(kSinks) || is_smooth_;
    for (int64_t i = 0; i < group_; ++i) {
      float* row = first + i * score_pitch_;
      if (cap_ > 0) {
        const float factor = scale_ / cap_;
        kernels_.binary(BinaryOp::Mul, row, 1, &factor, 0, row, count);
        kernels_.finish(row, 0, row, 0, 1, count, {.activation = {Activation::Kind::Tanh}});
      }
      if (!has_sink) continue;
      kernels_.binary(BinaryOp::Mul, row, 1, &softmax.scale, 0, row, count);
      if (softmax.mask != nullptr)
        kernels_.binary(BinaryOp::Add, row, 1, softmax.mask + i * softmax.mask_pitch, 1, row, count);
      row[count] = has(kSinks) ? frame.input(kSinks)[head + i] : 0;
    }
    kernels_.softmax(has_sink ? SoftmaxRows{first, score_pitch_, first, score_pitch_, group_, count + 1} : softmax);
    for (float* row = scores; row < scores + group_ * score_pitch_; row += score_pitch_) {
      std::fill(row, row + (seen.first - held.first), 0.0F);
      std::fill(row + (seen.end - held.first), row + (held.end - held.first), 0.0F);
    }
  }

  const Kernels& kernels_;
  int64_t batch_;
  int64_t tokens_;
  int64_t heads_;
  int64_t shared_heads_;
  int64_t group_;
  int64_t depth_;
  int64_t total_;
  int64_t capacity_;
  int64_t window_;
  bool is_causal_;
  bool is_interleaved_;
  bool is_smooth_;
  float scale_;
  float cap_;
  float epsilons_[2];
  int64_t task_tokens_;
  bool packs_;
  int64_t score_pitch_;
  uint32_t given_ = 0;  // a bit for each input
  int64_t pitches_[3] = {};
  int64_t past_ = 0;
  Shape table_;  // of cosines; empty without rotation
  Shape bias_shape_;
  int threads_ = 1;

  Workspace workspace_;
  Workspace::Part<float> rows_, scores_, packed_keys_, packed_values_;
  Workspace::Part<int64_t> packed_cache_;
};

class GroupedAttention final : public Kernel {
 public:
  GroupedAttention(const Operation& operation, const Kernels& kernels) : kernels_(kernels), operation_(operation) {}

  std::string_view name() const override { return "grouped_attention"; }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input <= kValue ? Layout::Rows : Layout::Dense;
  }

  bool accept(Inputs /*inputs*/, std::span<Operand> outputs) const override {
    return std::ranges::all_of(outputs, [](const Operand& output) { return is_float(output) && output.size() > 0; });
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Run run(kernels_, operation_, inputs, outputs, threads);
    return {run, run.workspace_bytes()};
  }

 private:
  const Kernels& kernels_;
  Operation operation_;
};

}  // namespace

KernelPtr lower_grouped_attention(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (op.domain != kContribDomain || op.type != "GroupQueryAttention" || !may_be_float(node.input(kQuery)))
    return nullptr;
  if (node.outputs().size() != 3 || node.input(kQueryLengths) != nullptr || op.get_bool("sliding_window_cache"))
    return nullptr;
  return std::make_shared<GroupedAttention>(op, lowering.kernels);
}

}  // namespace tenspeed::cpu
