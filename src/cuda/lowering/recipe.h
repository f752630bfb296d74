#pragma once

#include <functional>
#include <optional>

#include "core/check.h"
#include "cuda/lowering/map.h"
#include "graph/graph.h"

namespace tenspeed::cuda {

class Tuner;

/// How a node runs on the GPU. The members mean what those of a Kernel do.
struct Recipe {
  std::string_view name;
  /// Each kernel has its own copy of the function, whose state lasts from plan to plan.
  std::function<Launch(const Arrays&)> prepare = nullptr;
  Layout output_layout = Layout::Any;
  /// Without one, any will do.
  std::function<Layout(size_t input, Kernel::Inputs inputs)> input_layout = nullptr;
  /// Only for a fused node.
  std::function<bool(Kernel::Inputs inputs, Operand& output)> accept = nullptr;
  size_t read_inputs = SIZE_MAX;
  bool works_in_place = false;
  std::optional<int64_t> concat_axis = std::nullopt;
  /// Outputs 1 and on are updates of the inputs from this one on.
  std::optional<size_t> first_updated_input = std::nullopt;
  std::function<Tensor(std::span<const Value* const> inputs, CudaStream& stream)> evaluate = nullptr;
};

KernelPtr make_kernel(Recipe recipe);

struct Lowering {
  CudaDevice& device;
  Tuner& tuner;
  /// The node's, for the faults that its kernels report.
  int site = 0;
};

/// Throws the reason why the node must run elsewhere, unless the condition holds.
template <class... Args>
void need(bool condition, std::string_view reason, const Args&... arguments) {
  if (!condition) fail(ErrorCode::NotImplemented, reason, arguments...);
}

inline void need_float(const Edge* edge) {
  need(is_float(edge->type.dtype), "it has no kernel for {}", edge->type.dtype);
}
inline void need_number(const Edge* edge) {
  need(!type_name(edge->type.dtype).empty(), "it has no kernel for {}", edge->type.dtype);
}

/// Whether the node is one of these standard operators.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> types);

/// NumPy's rule. Returns false if the shapes cannot match.
bool broadcast_into(Shape& shape, const Shape& other);

// Each gives nothing for another kind of node, and throws for one of its kind that it cannot run.
std::optional<Recipe> lower_attention(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_convolution(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_elementwise(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_indexing(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_lines(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_matmul(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_movement(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_pool(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_resampling(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_selection(const Node& node, const Lowering& lowering);
std::optional<Recipe> lower_sequence_math(const Node& node, const Lowering& lowering);

/// Throws the reason if there is none.
Recipe lower(const Node& node, const Lowering& lowering);

}  // namespace tenspeed::cuda
