#include "cpu/cpu_provider.h"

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

class Cpu final : public CpuProvider {
 public:
  explicit Cpu(const ProviderOptions& options)
      : options_(options),
        kernels_(select_kernels(options.isa)),
        bf16_(options.precision == Precision::Bf16 && !options.plain_kernels ? with_bf16_products(kernels_) : nullptr) {
  }

  std::string_view name() const override { return kProviderName; }
  std::string_view instruction_set() const override { return kernels_.name; }
  std::optional<std::string> refuse(const Node& /*node*/) const override { return std::nullopt; }
  KernelPtr strided_copy() override { return make_copy_kernel(kernels_); }
  void finish_compiling() override { weights_ = WeightStore(); }
  WeightStore& weights() override { return weights_; }

  PrecisionInUse precision() const override {
    if (options_.precision == Precision::Fp32) return {};
    if (bf16_ != nullptr) return {Precision::Bf16};
    return {Precision::Fp32,
            format("bfloat16 products need the avx512 kernels and a CPU with AVX512_BF16; the {} kernels are in use",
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
        if (KernelPtr kernel = lower(node, {kernels_, weights_, options_.threads, bf16_})) return kernel;
      }
    }
    return node.body ? nullptr : make_plain_kernel(node.operation);
  }

  ProviderOptions options_;
  const Kernels& kernels_;
  const Kernels* bf16_;
  WeightStore weights_{options_.threads};
};

}  // namespace

std::unique_ptr<CpuProvider> make_provider(const ProviderOptions& options) { return std::make_unique<Cpu>(options); }

}  // namespace tenspeed::cpu
