#pragma once

#include <string_view>
#include <vector>

#include "cpu/kernels/quantized_kernels.h"

namespace tenspeed::cpu {

/// The tables that this processor can run, narrowest first.
std::vector<const Kernels*> supported_kernels();

/// The widest supported table up to `limit`, or if that is empty, up to the variable TENSPEED_ISA.
const Kernels& select_kernels(std::string_view limit);

/// The table with products in bfloat16, or null if it or the processor has none.
const Kernels* with_bf16_products(const Kernels& kernels);
/// Likewise for float16.
const Kernels* with_fp16_products(const Kernels& kernels);

/// The table for integers that goes with it. Without AVX512_VNNI, that of AVX-512 is the one of AVX2.
const QuantizedKernels& quantized_kernels(const Kernels& kernels);

}  // namespace tenspeed::cpu
