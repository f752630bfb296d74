#include "cpu/cpu_provider.h"

#include <algorithm>

#include "core/check.h"
#include "cpu/isa.h"
#include "cpu/lowering.h"
#include "cpu/strided_copy.h"
#include "runtime/plain_kernel.h"

namespace tenspeed::cpu {
namespace {

constexpr KernelPtr (*kLowerings[])(const Node&, const Lowering&) = {
    lower_attention,   lower_byte_pool,     lower_channel_norm,   lower_classical,
    lower_concat,      lower_conv,          lower_conv_transpose, lower_dynamic_quantize,
    lower_elementwise, lower_expanded_conv, lower_grid_sample,    lower_grouped_attention,
    lower_half_matmul, lower_integer_conv,  lower_integer_matmul, lower_layer_norm,
    lower_lookup,      lower_masks,         lower_matmul,         lower_matmul_nbits,
    lower_pool,        lower_recurrent,     lower_reduce,         lower_resize,
    lower_softmax};

constexpr std::string_view kPrecisionNames[] = {"fp32", "bf16", "fp16"};

std::string_view needs_of([[maybe_unused]] Precision precision) {
#ifdef TENSPEED_WITHOUT_PAIRS
  return "16-bit products need a build with TENSPEED_WITH_16_BIT_PRODUCTS=ON";
#endif
  if (precision == Precision::Fp16) return "float16 products need the dotprod kernels and an Arm64 CPU with FEAT_FP16";
#ifdef __aarch64__
  return "bfloat16 products need the i8mm kernels and a CPU with FEAT_BF16";
#else
  return "bfloat16 products need the avx512 kernels and a CPU with AVX512_BF16";
#endif
}

const Kernels* with_products_in(Precision precision, const Kernels& kernels) {
  if (precision == Precision::Fp32) return nullptr;
  return precision == Precision::Bf16 ? with_bf16_products(kernels) : with_fp16_products(kernels);
}

class Cpu final : public CpuProvider {
 public:
  explicit Cpu(const ProviderOptions& options)
      : options_(options),
        kernels_(select_kernels(options.isa)),
        narrow_(options.plain_kernels ? nullptr : with_products_in(options.precision, kernels_)) {}

  std::string_view name() const override { return kProviderName; }
  std::string_view instruction_set() const override { return kernels_.name; }
  std::optional<std::string> refuse(const Node& /*node*/) const override { return std::nullopt; }
  KernelPtr strided_copy() override { return make_copy_kernel(kernels_); }
  void finish_compiling() override { weights_ = WeightStore(); }
  WeightStore& weights() override { return weights_; }

  PrecisionInUse precision() const override {
    if (options_.precision == Precision::Fp32) return {};
    if (narrow_ != nullptr) return {options_.precision};
    return {Precision::Fp32, format("{}; the {} kernels are in use", needs_of(options_.precision),
                                    options_.plain_kernels ? "plain" : kernels_.name)};
  }

  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    std::vector<KernelPtr> kernels;
    kernels.reserve(partition.size());
    for (const Node* node : partition) {
      try {
        kernels.push_back(kernel_for(*node));
      } catch (...) {
        rethrow_at(to_string(*node));
      }
    }
    return kernels;
  }

 private:
  KernelPtr kernel_for(const Node& node) {
    if (!options_.plain_kernels) {
      for (const auto lower : kLowerings) {
        if (KernelPtr kernel = lower(node, {kernels_, weights_, options_.threads, narrow_})) return kernel;
      }
    }
    return node.body ? nullptr : make_plain_kernel(node.operation);
  }

  ProviderOptions options_;
  const Kernels& kernels_;
  const Kernels* narrow_;
  WeightStore weights_{options_.threads};
};

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisionNames[static_cast<size_t>(precision)]; }

Precision precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  require(found != std::end(kPrecisionNames), "config entry 'tenspeed.precision' must be fp32, bf16 or fp16, got '{}'",
          name);
  return static_cast<Precision>(found - kPrecisionNames);
}

std::unique_ptr<CpuProvider> make_provider(const ProviderOptions& options) { return std::make_unique<Cpu>(options); }

}  // namespace tenspeed::cpu
