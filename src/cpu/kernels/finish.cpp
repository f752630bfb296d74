#include "cpu/kernels/vector_math.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

template <class Function>
HWY_NOINLINE void finish_rows(const float* source, int64_t source_pitch, float* target, int64_t target_pitch,
                              int64_t rows, int64_t columns, const Epilogue& epilogue, const Function function) {
  const float* bias = epilogue.bias;
  const float* before = epilogue.residual_last ? nullptr : epilogue.residual;
  const float* after = epilogue.residual_last ? epilogue.residual : nullptr;
  const int64_t residual_pitch = epilogue.residual_pitch;
  for (int64_t row = 0; row < rows; ++row) {
    for_each_batch(columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      auto y = access.load(source + row * source_pitch + i);
      if (bias != nullptr) y = y + access.load(bias + i);
      if (before != nullptr) y = y + access.load(before + row * residual_pitch + i);
      y = function(y);
      if (after != nullptr) y = y + access.load(after + row * residual_pitch + i);
      access.store(y, target + row * target_pitch + i);
    });
  }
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
