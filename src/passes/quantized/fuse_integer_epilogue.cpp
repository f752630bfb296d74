#include "passes/extended/epilogue_host.h"
#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

std::optional<Patch> fuse_bias(const Node& add, size_t side) {
  std::optional<Host> host = integer_host_of(add.input(side));
  Edge* bias = add.input(1 - side);
  if (!host || !is_float32_constant(bias) || !is_float32(add.input(side))) return std::nullopt;
  if (host->inputs[fused::kBiasInput] != nullptr || host->residual() != nullptr || host->has_activation())
    return std::nullopt;
  const Edge* weights = host->inputs[1];
  if (!weights->constant() || rank_of(weights) < 2) return std::nullopt;
  const Shape& shape = weights->constant()->shape();
  const bool is_conv = fused::is(host->operation, fused::kIntegerConv);
  const size_t rank = is_conv ? shape.size() : rank_of(add.input(side)).value_or(1);
  const int64_t channels = is_conv ? shape[0] : shape.back();
  if (bias->constant()->size() != channels ||
      !fused::is_per_channel(bias->constant()->shape(), rank, is_conv ? 1 : rank - 1, channels)) {
    return std::nullopt;
  }
  host->inputs[fused::kBiasInput] = bias;
  return host->fuse_with(add);
}

/// The sum of a quantised product and other bytes.
std::optional<Patch> fuse_byte_residual(const Conversion& sum, const Node& add, size_t side) {
  const std::optional<Conversion> own =
      private_producer(add.input(side)) != nullptr ? dequantizer_of(add.input(side)) : std::nullopt;
  const std::optional<Conversion> other = dequantizer_of(add.input(1 - side));
  std::optional<Host> host = own && other ? integer_host_of(own->input()) : std::nullopt;
  if (!host || host->residual() != nullptr || host->inputs[fused::kTableInput] != nullptr) return std::nullopt;
  if (fused::get_quantization(host->operation, fused::kResult) != own->quantization) return std::nullopt;
  if (!may_be_residual(other->input(), own->input())) return std::nullopt;
  host->residual() = other->input();
  fused::set_quantization(host->operation, fused::kResidual, other->quantization);
  fused::set_quantization(host->operation, fused::kSum, sum.quantization);
  host->nodes.insert(host->nodes.end(), {own->node, other->node, &add});
  return host->fuse_with(*sum.node);
}

std::optional<Patch> fuse_quantizer(const Conversion& quantizer) {
  if (std::optional<Host> host = integer_host_of(quantizer.input())) {
    fused::set_quantization(host->operation, fused::kResult, quantizer.quantization);
    return host->fuse_with(*quantizer.node);
  }
  const Node* add = private_producer(quantizer.input());
  if (add == nullptr || !is_binary(*add, "Add")) return std::nullopt;
  std::optional<Patch> patch = fuse_byte_residual(quantizer, *add, 0);
  return patch ? std::move(patch) : fuse_byte_residual(quantizer, *add, 1);
}

std::optional<Patch> fuse_lookup(const Node& lookup) {
  std::optional<Host> host = integer_host_of(lookup.input(0));
  if (!host || host->inputs[fused::kTableInput] != nullptr) return std::nullopt;
  host->inputs[fused::kTableInput] = lookup.input(1);
  return host->fuse_with(lookup);
}

}  // namespace

/// An integer product takes its bias, and after any float epilogue its quantisation, a sum with other bytes and a
/// table.
std::optional<Patch> fuse_integer_epilogue(const Node& root) {
  if (fused::is(root.operation, fused::kLookup)) return fuse_lookup(root);
  if (const std::optional<Conversion> quantizer = as_quantizer(root)) return fuse_quantizer(*quantizer);
  if (!is_binary(root, "Add")) return std::nullopt;
  std::optional<Patch> patch = fuse_bias(root, 0);
  return patch ? std::move(patch) : fuse_bias(root, 1);
}

}  // namespace tenspeed::passes
