#pragma once

// Highway does not use relaxed SIMD. Being no templates, these are preferred to its own functions.

#include <hwy/highway.h>

namespace hwy::HWY_NAMESPACE {

HWY_API Vec128<float> MulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> c) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, c.raw)};
}
HWY_API Vec128<float> NegMulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> c) {
  return {wasm_f32x4_relaxed_nmadd(a.raw, b.raw, c.raw)};
}

}  // namespace hwy::HWY_NAMESPACE
