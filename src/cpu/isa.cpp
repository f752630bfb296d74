#include "cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"

namespace tenspeed::cpu {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> tables{&baseline::kKernels};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return tables;
  }
  tables.push_back(&avx2::kKernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    tables.push_back(&avx512::kKernels);
  }
#endif
  return tables;
}

const Kernels& select_kernels(std::string_view limit) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  const std::vector<const Kernels*> tables = supported_kernels();
  const char* from_environment = std::getenv("TENSPEED_ISA");
  const std::string_view name = limit.empty() && from_environment != nullptr ? from_environment : limit;
  if (name.empty()) return *tables.back();
  const auto* found = std::ranges::find(kNames, name);
  require(found != std::end(kNames), "{} must be one of {}, got '{}'", limit.empty() ? "TENSPEED_ISA" : "tenspeed.isa",
          join(kNames, ", "), name);
  return *tables[std::min<size_t>(found - kNames, tables.size() - 1)];
}

const Kernels* with_bf16_products([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  if (&kernels == &avx512::kKernels && __builtin_cpu_supports("avx512bf16")) {
    static const Kernels table = [&] {
      Kernels changed = kernels;
      changed.packs_pairs = true;
      changed.pack = avx512::kBf16Products.pack;
      changed.pack_rows = avx512::kBf16Products.pack_rows;
      changed.gemm = avx512::kBf16Products.gemm;
      return changed;
    }();
    return &table;
  }
#endif
  return nullptr;
}

const QuantizedKernels& quantized_kernels([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  if (kernels.lanes == avx512::kKernels.lanes && __builtin_cpu_supports("avx512vnni")) {
    static const QuantizedKernels table = [] {
      QuantizedKernels changed = avx512::kQuantizedKernels;
      if (!__builtin_cpu_supports("avx512vbmi")) changed.look_up = avx2::kQuantizedKernels.look_up;
      return changed;
    }();
    return table;
  }
  if (kernels.lanes >= avx2::kKernels.lanes) return avx2::kQuantizedKernels;
#endif
  return baseline::kQuantizedKernels;
}

}  // namespace tenspeed::cpu
