#include "cpu/cpu_provider.h"

#include "runtime/plain_kernel.h"

namespace tenspeed::cpu {
namespace {

class Copy final : public Kernel {
 public:
  std::string_view name() const override { return "copy"; }
  Launch prepare(Inputs inputs, Outputs outputs, int /*threads*/) const override {
    return {[in = inputs[0], out = outputs[0]](const Frame& frame) {
      Tensor target = Tensor::borrow(in.dtype, in.shape, frame.outputs[0]);
      copy_view(in.shape, Tensor::borrow(in.dtype, in.shape, frame.inputs[0]), {in.strides}, target, {out.strides});
    }};
  }
};

class Cpu final : public CpuProvider {
 public:
  std::string_view name() const override { return kProviderName; }
  std::string_view instruction_set() const override { return "baseline"; }
  std::optional<std::string> refuse(const Node& node) const override {
    return node.body ? std::optional<std::string>("no kernel") : std::nullopt;
  }
  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    std::vector<KernelPtr> kernels;
    for (const Node* node : partition) kernels.push_back(make_plain_kernel(node->operation));
    return kernels;
  }
  KernelPtr strided_copy() override { return std::make_shared<Copy>(); }
};

}  // namespace

std::unique_ptr<CpuProvider> make_provider(const ProviderOptions& /*options*/) { return std::make_unique<Cpu>(); }

}  // namespace tenspeed::cpu
