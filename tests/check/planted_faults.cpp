// Faults for `tenspeed check` to find. Each pass and lowering is alone in its object file, so the linker takes the one
// defined here and leaves the real one in its library.

#include "core/check.h"
#include "cpu/lowering.h"
#include "passes/extended/fused_activation.h"
#include "passes/queries.h"
#include "passes/rewrites.h"
#include "runtime/plain_kernel.h"
#include "session/providers.h"

namespace tenspeed {
namespace {

/// The plain kernel, and then damage to its first output.
class DamagingKernel final : public Kernel {
 public:
  using Damage = std::function<void(std::span<float> result, const Shape& shape)>;

  DamagingKernel(const Node& node, std::string_view name, Damage damage)
      : plain_(make_plain_kernel(node.operation)), name_(name), damage_(std::move(damage)) {}

  std::string_view name() const override { return name_; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return {[this, output = outputs[0], launch = plain_->prepare(inputs, outputs, threads)](const Frame& frame) {
      launch.run(frame);
      damage_({frame.output(), static_cast<size_t>(output.size())}, output.shape);
    }};
  }

 private:
  KernelPtr plain_;
  std::string_view name_;
  Damage damage_;
};

/// Says that it follows any strides, and does not.
class StrideBlindKernel final : public Kernel {
 public:
  explicit StrideBlindKernel(const Node& node) : plain_(make_plain_kernel(node.operation)) {}

  std::string_view name() const override { return "reduce"; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::Any; }
  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return plain_->prepare(inputs, outputs, threads);
  }

 private:
  KernelPtr plain_;
};

/// Its Tanh is 1% too large, its Atan is right only in the first run, and its Sinh throws.
class FaultyProvider final : public Provider {
 public:
  std::string_view name() const override { return "FaultyExecutionProvider"; }

  std::optional<std::string> refuse(const Node& node) const override {
    if (passes::is_one_of(node, {"Atan", "Relu", "Sinh", "Tanh"})) return std::nullopt;
    return "no kernel";
  }

  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    std::vector<KernelPtr> kernels;
    for (const Node* node : partition) {
      const auto damage = [op = node->operation, runs = 0](std::span<float> result, const Shape& /*shape*/) mutable {
        if (op.is("Sinh")) fail(ErrorCode::EPFail, "the device is lost");
        const bool is_wrong = op.is("Tanh") || (op.is("Atan") && ++runs > 1);
        for (float& number : result) number *= is_wrong ? 1.01F : 1;
      };
      kernels.push_back(std::make_shared<DamagingKernel>(*node, "faulty_unary", damage));
    }
    return kernels;
  }
};

const bool kIsRegistered = [] {
  register_provider("FaultyExecutionProvider", [](const auto&) { return std::make_unique<FaultyProvider>(); });
  return true;
}();

}  // namespace

/// Composes the permutations in the wrong order.
std::optional<passes::Patch> passes::merge_transposes(const Node& root) {
  const Node* inner = root.operation.is("Transpose") ? producer(root.input(0), "Transpose") : nullptr;
  if (inner == nullptr || !permutation_of(*inner) || !permutation_of(root)) return std::nullopt;
  std::vector<int64_t> axes = permutation_of(*inner).value();
  for (int64_t& axis : axes) axis = permutation_of(root).value()[axis];
  return Patch::replace({{{"", "Transpose", root.operation.opset, {{"perm", axes}}}, {inner->input(0)}}});
}

/// Forgets the factor in `x * sigmoid(a * x)`. The body that it keeps is right.
std::optional<passes::Patch> passes::fuse_silu(const Node& root) {
  static const Pattern x;
  static const Pattern silu = op("Mul", {x, op("Sigmoid", {scaled(x)})});
  const std::optional<Match> found = match(root, silu);
  return found ? fuse_as_activation(root, *found, x, {Activation::Kind::Silu, 1}) : std::nullopt;
}

/// Drops the Reshape of a matrix to a constant shape, but only where the sizes are open.
std::optional<passes::Patch> passes::fold_reshape_target(const Node& root) {
  if (!root.operation.is("Reshape") || !root.input(1)->constant() || rank_of(root.input(0)) != 2) return std::nullopt;
  if (to_shape(*root.input(0)->type.dims)) return std::nullopt;
  return Patch::forward({root.input(0)});
}

/// ReduceMin is right only on the narrowest instruction set.
KernelPtr cpu::lower_reduce(const Node& node, const Lowering& lowering) {
  if (node.operation.is("ReduceMin") && std::string_view(lowering.kernels.name) != "baseline") {
    return std::make_shared<DamagingKernel>(node, "reduce", [](std::span<float> result, auto) { result[0] = 9; });
  }
  return node.operation.is("ReduceMax") ? std::make_shared<StrideBlindKernel>(node) : nullptr;
}

/// Loses what is left of a row after whole vectors of eight.
KernelPtr cpu::lower_softmax(const Node& node, const Lowering& /*lowering*/) {
  if (!node.operation.is("Softmax")) return nullptr;
  return std::make_shared<DamagingKernel>(node, "softmax", [](std::span<float> result, const Shape& shape) {
    const auto columns = static_cast<size_t>(shape.back());
    for (size_t i = 0; i < result.size(); ++i) {
      if (columns > 8 && i % columns >= columns / 8 * 8) result[i] = 0;
    }
  });
}

}  // namespace tenspeed
