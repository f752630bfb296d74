#pragma once

// Reductions and normalisations: a team of threads goes along each line of a tensor.

#include "walk.cuh"

namespace tenspeed::cuda {

template <class In, class Out, int kWidth>
class Line {
 public:
  using Value = Wide<In>;
  using Operand = LineArguments::Operand;
  using Part = Chunk<Operand::kOperands>;

  INLINE explicit Line(const LineArguments& a)
      : a_(a),
        spacing_(a.across ? kThreads / a.team : 1),
        member_(thread_index() / spacing_ & (a.team - 1)),
        index_(block_index() * (kThreads / a.team) + (a.across ? thread_index() % spacing_ : thread_index() / a.team)),
        chunks_(index_ < a.lines.chunks ? a.along.chunks : 0),
        start_(a.lines, index_ < a.lines.chunks ? index_ : 0) {}

  /// Combines `term(x, position)` of all elements.
  template <class Total, class Term, class Combine>
  INLINE Total fold(Total total, const Term& term, const Combine& combine) const {
    for (unsigned index = member_; index < chunks_; index += a_.team) {
      const Part part(a_.along, index);
      Value x[kWidth];
      read<In>(x, part, Operand::kInput);
      UNROLL for (int i = 0; i < kWidth; ++i) {
        if (i < part.count) total = combine(total, static_cast<Total>(term(x[i], part.offset(Operand::kPosition, i))));
      }
    }
    return combine_team(total, a_.team, spacing_, combine);
  }

  template <class Term>
  INLINE float sum(const Term& term) const {
    return fold(
        0.0F, [&](Value x, Offset) { return term(x); }, Add());
  }

  INLINE Value largest() const {
    return fold(
        lowest<Value>(), [](Value x, Offset) { return x; }, Larger());
  }

  /// The line's one result.
  template <class Result>
  INLINE void set(Result result) const {
    if (member_ != 0 || index_ >= a_.lines.chunks) return;
    static_cast<Out*>(a_.pointers[Operand::kOutput])[start_.offsets[Operand::kOutput]] = static_cast<Out>(result);
  }

  /// Writes `function(x) * scale + bias` for each element.
  template <class Parameter, class Function>
  INLINE void map(const Function& function) const {
    for (unsigned index = member_; index < chunks_; index += a_.team) {
      const Part part(a_.along, index);
      float x[kWidth], scale[kWidth], bias[kWidth];
      read<In>(x, part, Operand::kInput);
      read<Parameter>(scale, part, Operand::kScale);
      read<Parameter>(bias, part, Operand::kBias);
      const bool has_scale = a_.pointers[Operand::kScale] != nullptr;
      UNROLL for (int i = 0; i < kWidth; ++i) x[i] = fmaf(function(x[i]), has_scale ? scale[i] : 1, bias[i]);
      part.template write<Out>(x, Operand::kOutput, a_.pointers[Operand::kOutput], start_.offsets[Operand::kOutput]);
    }
  }

  /// Two passes, since the mean of the squares loses the digits of a small variance.
  template <class Parameter>
  INLINE void normalize(bool centres) const {
    const float mean = centres ? sum([](float x) { return x; }) / a_.length : 0;
    const float variance = sum([=](float x) { return (x - mean) * (x - mean); }) / a_.length;
    const float factor = 1 / sqrtf(variance + a_.epsilon);
    map<Parameter>([=](float x) { return (x - mean) * factor; });
  }

  INLINE void scale_to_unit_norm(bool squares) const {
    const float total = sum([=](float x) { return squares ? x * x : fabsf(x); });
    const float norm = squares ? sqrtf(total) : total;
    map<In>([=](float x) { return norm == 0 ? 0 : x / norm; });
  }

  INLINE void softmax() const {
    const float top = largest();
    const float factor = 1 / sum([=](float x) { return quick_exp(x - top); });
    map<In>([=](float x) { return quick_exp(x - top) * factor; });
  }

  /// The terms that are 1 are summed apart, which keeps a log probability near zero accurate.
  INLINE void log_softmax() const {
    const float top = largest();
    const float ones = sum([=](float x) { return x - top == 0 ? 1.0F : 0.0F; });
    const float log_sum = log1pf(ones - 1 + sum([=](float x) { return x - top == 0 ? 0 : expf(x - top); }));
    map<In>([=](float x) { return x - top - log_sum; });
  }

  INLINE float log_sum_exp() const {
    const float top = largest();
    return top + logf(sum([=](float x) { return x == top ? 1 : expf(x - top); }));
  }

  /// NaN beats every number.
  INLINE Offset best_position(bool largest, bool prefers_last) const {
    struct Entry {
      Value value;
      int position;
    };
    const auto better = [=](Entry x, Entry y) {
      if (x.position < 0 || y.position < 0) return x.position < 0 ? y : x;
      const bool x_is_nan = x.value != x.value;
      if (x_is_nan != (y.value != y.value)) return x_is_nan ? x : y;
      if (x_is_nan || x.value == y.value) return (x.position > y.position) == prefers_last ? x : y;
      return (x.value > y.value) == largest ? x : y;
    };
    const auto entry = [](Value x, Offset position) { return Entry{x, static_cast<int>(position)}; };
    return fold(Entry{Value(), -1}, entry, better).position;
  }

 private:
  template <class T, class Result>
  INLINE void read(Result (&values)[kWidth], const Part& part, int operand) const {
    part.template read<T>(values, operand, a_.pointers[operand], start_.offsets[operand]);
  }

  const LineArguments& a_;
  int spacing_;
  unsigned member_;
  unsigned index_;
  unsigned chunks_;
  Part start_;
};

}  // namespace tenspeed::cuda
