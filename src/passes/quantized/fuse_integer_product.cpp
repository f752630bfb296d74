#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

const Node* integer_product_of(const Edge* edge) {
  const Node* node = private_producer(edge);
  return node != nullptr && is_one_of(*node, {"ConvInteger", "MatMulInteger"}) ? node : nullptr;
}

/// The kernel checks that the list lies along the channels.
bool may_be_list(const Edge* edge, DType dtype) {
  if (edge->type.dtype != dtype || !rank_of(edge) || !to_shape(*edge->type.dims)) return false;
  return std::ranges::count_if(*edge->type.dims, [](const Dim& dim) { return dim != 1; }) <= 1;
}

std::optional<Patch> fuse_scaled_sums(const Node& root, const Edge* floats, Edge* scale) {
  const Node* cast = private_producer(floats, "Cast");
  if (cast == nullptr || !may_be_list(scale, DType::Float32)) return std::nullopt;
  Nodes nodes{cast, &root};
  const Node* product = integer_product_of(cast->input(0));
  Edge* offsets = nullptr;
  if (const Node* add = private_producer(cast->input(0), "Add"); add != nullptr && is_binary(*add, "Add")) {
    const size_t side = integer_product_of(add->input(0)) != nullptr ? 0 : 1;
    product = integer_product_of(add->input(side));
    offsets = add->input(1 - side);
    if (!may_be_list(offsets, DType::Int32)) return std::nullopt;
    nodes.push_back(add);
  }
  if (product == nullptr) return std::nullopt;
  nodes.push_back(product);
  Operation operation =
      fused_operation(product->operation.is("ConvInteger") ? fused::kIntegerConv : fused::kIntegerMatMul);
  operation.attributes = product->operation.attributes;
  return Patch::fuse(root, nodes, operation,
                     {product->input(0), product->input(1), nullptr, nullptr, product->input(2), product->input(3),
                      offsets, scale, nullptr});
}

}  // namespace

/// float(sums + offsets) * scale, where the sums are those of ConvInteger or MatMulInteger.
std::optional<Patch> fuse_integer_product(const Node& root) {
  if (!is_binary(root, "Mul") || !is_float32(root.output())) return std::nullopt;
  std::optional<Patch> patch = fuse_scaled_sums(root, root.input(0), root.input(1));
  return patch ? std::move(patch) : fuse_scaled_sums(root, root.input(1), root.input(0));
}

}  // namespace tenspeed::passes
