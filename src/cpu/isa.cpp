#include "cpu/isa.h"

#include <algorithm>
#include <cstdlib>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/amx.h"
#include "core/arm_features.h"
#include "core/check.h"
#include "cpu/kernels/arm/extensions.h"
#include "cpu/kernels/extension/byte_products.h"

namespace tenspeed::cpu {
namespace {

[[maybe_unused]] Kernels with_pairs(Kernels kernels, const PairProducts& products, bool are_float16 = false) {
  kernels.packs_pairs = true;
  kernels.are_pairs_float16 = are_float16;
  kernels.pack = products.pack;
  kernels.pack_rows = products.pack_rows;
  kernels.gemm = products.gemm;
  return kernels;
}

/// A set's tables under another name, with other products of bytes.
struct Extended {
  Kernels floats;
  QuantizedKernels integers;

  Extended(const QuantizedKernels& base, const char* name, const ByteProducts& products)
      : floats(*base.floats), integers(base) {
    floats.name = name;
    integers.floats = &floats;
    integers.word_factors = products.word_factors;
    integers.input_shift = products.input_shift;
    integers.span_tile_rows = products.span_tile_rows;
    integers.sum_products = products.sum_products;
    integers.arrange_rows = nullptr;
    integers.limit_segments = nullptr;
    integers.quantize_spans = products.quantize_spans;
    integers.multiply_spans = products.multiply_spans;
  }
};

#ifdef __aarch64__
constexpr std::string_view kNames[] = {"baseline", "dotprod", "i8mm"};

const Extended& with_dotprod() {
  static const Extended tables(baseline::kQuantizedKernels, "dotprod", dotprod::kByteProducts);
  return tables;
}

const Extended& with_i8mm() {
  static const Extended tables(baseline::kQuantizedKernels, "i8mm", i8mm::kByteProducts);
  return tables;
}
#else
constexpr std::string_view kNames[] = {"baseline", "avx2", "avxvnni", "avx512", "amx"};
#endif

#ifdef __x86_64__
bool has_avxvnni() {
  unsigned features = 0, unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 && (features & bit_AVXVNNI) != 0;
}

const Extended& with_avxvnni() {
  static const Extended tables(avx2::kQuantizedKernels, "avxvnni", avxvnni::kByteProducts);
  return tables;
}

/// For float32 it is AVX-512 under another name.
const Kernels& with_amx() {
  static const Kernels table = [] {
    Kernels renamed = avx512::kKernels;
    renamed.name = "amx";
    return renamed;
  }();
  return table;
}
#endif

}  // namespace

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> tables{&baseline::kKernels};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return tables;
  }
  tables.push_back(&avx2::kKernels);
  // CPUID takes microseconds in a virtual machine.
  if (static const bool is_there = has_avxvnni(); is_there) tables.push_back(&with_avxvnni().floats);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    tables.push_back(&avx512::kKernels);
    if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi") && may_use_amx())
      tables.push_back(&with_amx());
  }
#elif defined(__aarch64__)
  if (!arm_features().dotprod) return tables;
  tables.push_back(&with_dotprod().floats);
  if (arm_features().i8mm) tables.push_back(&with_i8mm().floats);
#endif
  return tables;
}

const Kernels& select_kernels(std::string_view limit) {
  const std::vector<const Kernels*> tables = supported_kernels();
  const char* from_environment = std::getenv("TENSPEED_ISA");
  const std::string_view name = limit.empty() && from_environment != nullptr ? from_environment : limit;
  if (name.empty()) return *tables.back();
  const auto* found = std::ranges::find(kNames, name);
  require(found != std::end(kNames), "{} must be one of {}, got '{}'", limit.empty() ? "TENSPEED_ISA" : "tenspeed.isa",
          join(kNames, ", "), name);
  return **std::find_if(tables.rbegin(), tables.rend(),
                        [&](const Kernels* table) { return std::ranges::find(kNames, table->name) <= found; });
}

const Kernels* with_bf16_products([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  if (&kernels == &with_amx()) {
    static const Kernels table = [] {
      Kernels changed = with_pairs(with_amx(), avx512::kBf16Tiles);
      changed.multiplies_tiles = true;
      changed.tile_rows = 32;
      return changed;
    }();
    return &table;
  }
  if (&kernels == &avx512::kKernels && __builtin_cpu_supports("avx512bf16")) {
    static const Kernels table = with_pairs(kernels, avx512::kBf16Products);
    return &table;
  }
#elif defined(__aarch64__) && !defined(TENSPEED_WITHOUT_PAIRS)
  if (&kernels == &with_i8mm().floats && arm_features().bf16) {
    static const Kernels table = with_pairs(kernels, baseline::kBf16Products);
    return &table;
  }
#endif
  return nullptr;
}

const Kernels* with_fp16_products([[maybe_unused]] const Kernels& kernels) {
#if defined(__aarch64__) && !defined(TENSPEED_WITHOUT_PAIRS)
  if (&kernels != &baseline::kKernels && arm_features().fp16) {
    static const Kernels table = with_pairs(with_dotprod().floats, baseline::kFp16Products, true);
    return &table;
  }
#endif
  return nullptr;
}

const QuantizedKernels& quantized_kernels([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  if (&kernels == &with_amx()) {
    static const QuantizedKernels table = [] {
      QuantizedKernels changed = avx512::kQuantizedKernels;
      changed.multiplies_tiles = true;
      changed.sum_products = avx512::sum_products_on_tiles;
      return changed;
    }();
    return table;
  }
  if (kernels.lanes == avx512::kKernels.lanes && __builtin_cpu_supports("avx512vnni")) {
    static const QuantizedKernels table = [] {
      QuantizedKernels changed = avx512::kQuantizedKernels;
      if (!__builtin_cpu_supports("avx512vbmi")) changed.look_up = avx2::kQuantizedKernels.look_up;
      return changed;
    }();
    return table;
  }
  if (&kernels == &with_avxvnni().floats) return with_avxvnni().integers;
  if (kernels.lanes >= avx2::kKernels.lanes) return avx2::kQuantizedKernels;
#elif defined(__aarch64__)
  if (&kernels == &with_i8mm().floats) return with_i8mm().integers;
  if (&kernels == &with_dotprod().floats) return with_dotprod().integers;
#endif
  return baseline::kQuantizedKernels;
}

}  // namespace tenspeed::cpu
