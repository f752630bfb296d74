#include "cpu/kernels/vector_math.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Where the operands of one vector lie, or how far on those of the next do.
template <class Source, class Target>
struct Operands {
  Source source;
  Source bias;
  Source residual;
  Target target;
};
using Places = Operands<const float*, float*>;
using Steps = Operands<int64_t, int64_t>;

template <int kCount, class Function, class Access>
HWY_INLINE void finish_batch(const Places& at, const Steps& step, int64_t first, bool residual_last,
                             const Function& function, Access access) {
  const auto load_all = [&](const float* from, int64_t distance) TENSPEED_INLINE_LAMBDA {
    from += first * distance;
    return Batch<kCount>::of([&](int i) TENSPEED_INLINE_LAMBDA { return access.load(from + i * distance); });
  };
  auto y = load_all(at.source, step.source);
  if (at.bias != nullptr) y = y + load_all(at.bias, step.bias);
  if (at.residual != nullptr && !residual_last) y = y + load_all(at.residual, step.residual);
  y = function(y);
  if (at.residual != nullptr && residual_last) y = y + load_all(at.residual, step.residual);
  TENSPEED_UNROLL
  for (int i = 0; i < kCount; ++i) access.store(y.at[i], at.target + (first + i) * step.target);
}

/// Whole batches go along the rows, and the columns that are left down them, so that narrow rows fill batches too.
template <class Function>
HWY_NOINLINE void finish_rows(const float* source, int64_t source_pitch, float* target, int64_t target_pitch,
                              int64_t rows, int64_t columns, const Epilogue epilogue, const Function function) {
  const auto places = [&](int64_t row, int64_t column) TENSPEED_INLINE_LAMBDA {
    const Epilogue there = shifted(epilogue, row, column);
    return Places{source + row * source_pitch + column, there.bias, there.residual,
                  target + row * target_pitch + column};
  };
  const int64_t batched = columns / (kBatch * kLanes) * kBatch;
  for (int64_t row = 0; row < rows && batched > 0; ++row) {
    const Places at = places(row, 0);
    for (int64_t i = 0; i < batched; i += kBatch) {
      finish_batch<kBatch>(at, {kLanes, kLanes, kLanes, kLanes}, i, epilogue.residual_last, function, Whole{});
    }
  }
  const Steps down{source_pitch, 0, epilogue.residual_pitch, target_pitch};
  for_each_vector(columns - batched * kLanes, [&](int64_t column, auto access) TENSPEED_INLINE_LAMBDA {
    const Places at = places(0, batched * kLanes + column);
    int64_t row = 0;
    if constexpr (hwy::IsSame<decltype(access), Whole>()) {
      for (; row + kBatch <= rows; row += kBatch) {
        finish_batch<kBatch>(at, down, row, epilogue.residual_last, function, access);
      }
    }
    for (; row < rows; ++row) finish_batch<1>(at, down, row, epilogue.residual_last, function, access);
  });
}

}  // namespace

void finish(const float* source, int64_t source_pitch, float* target, int64_t target_pitch, int64_t rows,
            int64_t columns, const Epilogue& epilogue) {
  const bool is_one_run = source_pitch == columns && target_pitch == columns && epilogue.bias == nullptr &&
                          (epilogue.residual == nullptr || epilogue.residual_pitch == columns);
  with_activation(epilogue.activation, [&](auto function) TENSPEED_INLINE_LAMBDA {
    finish_rows(source, source_pitch, target, target_pitch, is_one_run ? 1 : rows,
                is_one_run ? rows * columns : columns, epilogue, function);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
