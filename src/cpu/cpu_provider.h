#pragma once

#include <memory>
#include <string_view>

#include "cpu/weight_store.h"
#include "runtime/provider.h"

namespace tenspeed::cpu {

constexpr std::string_view kProviderName = "CPUExecutionProvider";

/// Of the factors in matrix products. Sums are float32, but for those of up to 64 products with Fp16.
enum class Precision { Fp32, Bf16, Fp16 };

std::string_view name_of(Precision precision);
/// Throws if there is none of that name.
Precision precision_named(std::string_view name);

struct PrecisionInUse {
  Precision precision = Precision::Fp32;
  std::string reason = {};  ///< why it is not the one that was asked for
};

struct ProviderOptions {
  /// Whether every node gets its plain kernel, which is the oracle for the tuned ones.
  bool plain_kernels = false;
  /// The widest instruction set to use; empty for the limit that the environment sets, if any.
  std::string isa = {};
  /// For packing weights.
  int threads = 1;
  Precision precision = Precision::Fp32;
};

class CpuProvider : public Provider {
 public:
  /// "baseline", or "avx2", "avxvnni", "avx512" or "amx" on x86-64, or "dotprod" or "i8mm" on Arm64.
  virtual std::string_view instruction_set() const = 0;
  virtual PrecisionInUse precision() const = 0;
  /// Emptied by `finish_compiling`.
  virtual WeightStore& weights() = 0;
};

std::unique_ptr<CpuProvider> make_provider(const ProviderOptions& options);

}  // namespace tenspeed::cpu
