#include "cpu/kernels/vector_math.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

enum class Residual { None, First, Last };

template <Residual kResidual, class Function>
HWY_NOINLINE void finish_rows(const float* source, int64_t source_pitch, float* target, int64_t target_pitch,
                              int64_t rows, int64_t columns, const Epilogue& epilogue, const Function function) {
  const float* bias = epilogue.bias;
  const float* residual = epilogue.residual;
  const int64_t residual_pitch = epilogue.residual_pitch;
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      Vector y = access.load(source + row * source_pitch + i);
      if (bias != nullptr) y += access.load(bias + i);
      if constexpr (kResidual == Residual::First) y += access.load(residual + row * residual_pitch + i);
      y = function(y);
      if constexpr (kResidual == Residual::Last) y += access.load(residual + row * residual_pitch + i);
      access.store(y, target + row * target_pitch + i);
    });
  }
}

}  // namespace

void finish(const float* source, int64_t source_pitch, float* target, int64_t target_pitch, int64_t rows,
            int64_t columns, const Epilogue& epilogue) {
  with_activation(epilogue.activation, [&](auto function) TENSPEED_INLINE_LAMBDA {
    if (epilogue.residual == nullptr) {
      finish_rows<Residual::None>(source, source_pitch, target, target_pitch, rows, columns, epilogue, function);
    } else if (epilogue.residual_last) {
      finish_rows<Residual::Last>(source, source_pitch, target, target_pitch, rows, columns, epilogue, function);
    } else {
      finish_rows<Residual::First>(source, source_pitch, target, target_pitch, rows, columns, epilogue, function);
    }
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
