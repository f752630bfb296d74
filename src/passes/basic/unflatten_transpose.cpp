#include <numeric>

#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Whether a Reshape of a batch of matrices gives `dims` whenever it succeeds, even if one of them is 0.
bool splits_batch_into(const Node& reshape, const Dims& dims) {
  if (dims == *reshape.output()->type.dims) return true;
  if (requested_dims(reshape) != dims || rank_of(reshape.input(0)) != 3 || dims.size() < 3) return false;
  // A 0 on axis 0 copies the size of a batch that is then empty too, and one beyond axis 2 is an error.
  return differ(dims[1], 0) && differ(dims[2], 0);
}

}  // namespace

/// Merging the batch axes, swapping the last two and splitting the batch again only swaps the last two. PyTorch's
/// dynamo exporter transposes attention's keys in this way.
std::optional<Patch> unflatten_transpose(const Node& root) {
  const Node* transpose = root.operation.is("Reshape") ? private_producer(root.input(0), "Transpose") : nullptr;
  const Node* flatten = transpose != nullptr ? private_producer(transpose->input(0), "Reshape") : nullptr;
  if (flatten == nullptr || !swaps_last_axes(*transpose)) return std::nullopt;
  Edge* x = flatten->input(0);
  if (rank_of(x) < 2 || rank_of(flatten->output()) < 2 || !rank_of(root.output())) return std::nullopt;

  Dims dims = *x->type.dims;
  const size_t rank = dims.size();
  const Dims flat = requested_dims(*flatten).value_or(Dims(2));
  if (!std::equal(dims.end() - 2, dims.end(), flat.end() - 2)) return std::nullopt;
  std::swap(dims[rank - 2], dims[rank - 1]);
  if (!splits_batch_into(root, dims)) return std::nullopt;

  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - 2], axes[rank - 1]);
  Operation swap = transpose->operation;
  swap.set("perm", axes);
  return Patch::replace({{swap, {x}}}, {flatten, transpose});
}

}  // namespace tenspeed::passes
