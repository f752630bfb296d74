#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "core/convert.h"
#include "cuda/lowering/expressions.h"
#include "cuda/lowering/recipe.h"
#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/precision.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

constexpr float kLargestFloat16 = 65504;
constexpr size_t kMaskInput = 3;

bool is_float32(const Edge* edge) { return edge != nullptr && edge->type.dtype == DType::Float32; }
bool is_marked(const Node& node) { return node.operation.is("Cast") && node.operation.has(kWidenedFrom); }
bool is_attention(const Node& node) { return fused::is(node.operation, fused::kAttention); }

/// Whether the kernel reads the input in whatever type it has.
bool takes_any_type(const Node& node, size_t input) {
  if (is_attention(node)) return input >= kMaskInput;
  if (is_product(node)) return input > fused::kResidualInput;
  return node.body || (node.operation.is("BatchNormalization") && input > 0);
}

/// The float32 values that were computed together as 16-bit floats. Only Casts lie between two such regions.
class Regions {
 public:
  explicit Regions(const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    for (const Node* node : nodes) {
      if (node->operation.is("Cast") || !node->subgraphs.empty()) continue;
      const std::vector<const Edge*> edges = edges_of(*node);
      for (const Edge* edge : edges) {
        const Edge* root = root_of(edge);
        if (const Edge* first = root_of(edges[0]); first != root) parents_[root] = first;
      }
    }
    for (const Node* node : nodes) {
      if (is_marked(*node))
        types_[root_of(is_float32(node->output()) ? node->output() : node->input(0))] =
            node->operation.get_dtype(kWidenedFrom);
    }
  }

  std::optional<DType> type_of(const Node& node) {
    const std::vector<const Edge*> edges = edges_of(node);
    const auto found = edges.empty() ? types_.end() : types_.find(root_of(edges[0]));
    return found != types_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  /// A mask that a pass has written out may hold numbers beyond 16 bits, so it has a region of its own.
  static std::vector<const Edge*> edges_of(const Node& node) {
    std::vector<const Edge*> edges;
    for (size_t i = 0; i < node.inputs().size() && !(is_attention(node) && i == kMaskInput); ++i) {
      if (carries_data(node, i) && is_float32(node.input(i)) && !node.input(i)->constant())
        edges.push_back(node.input(i));
    }
    std::ranges::copy_if(node.outputs(), std::back_inserter(edges), is_float32);
    return edges;
  }

  const Edge* root_of(const Edge* edge) {
    for (auto parent = parents_.find(edge); parent != parents_.end(); parent = parents_.find(edge)) {
      if (const auto above = parents_.find(parent->second); above != parents_.end()) parent->second = above->second;
      edge = parent->second;
    }
    return edge;
  }

  std::unordered_map<const Edge*, const Edge*> parents_;
  std::unordered_map<const Edge*, DType> types_;
};

bool exceeds_float16(const Edge* edge) {
  if (!is_float32(edge) || !edge->constant()) return false;
  return std::ranges::any_of(edge->constant()->tensor().span<float>(),
                             [](float x) { return std::isfinite(x) && std::abs(x) > kLargestFloat16; });
}

/// Whether values that fit float16 may give one that does not.
bool may_overflow(const Node& node) {
  if (fused::is(node.operation, fused::kActivation)) return false;
  if (node.operation.is("Mul") && node.input(0) == node.input(1)) return true;
  if (is_one_of(node, {"Cosh", "Div", "Exp", "Pow", "Reciprocal", "ReduceSum", "Sinh", "Tan"})) return true;
  return std::ranges::any_of(node.inputs(), exceeds_float16) ||
         (node.body && std::ranges::any_of(node.body->nodes(), [](const Node* inner) { return may_overflow(*inner); }));
}

/// Products lead, and the rest follows. So masks and positions, which come from elsewhere, stay float32.
bool suits_float16(const Node& node) {
  if (is_product(node)) return std::ranges::none_of(node.inputs(), exceeds_float16);
  if (is_attention(node)) return true;
  bool has_narrow_input = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!carries_data(node, i) || node.input(i)->constant()) continue;
    if (node.input(i)->type.dtype != DType::Float16) return false;
    has_narrow_input = true;
  }
  return has_narrow_input && (fused::is(node.operation, fused::kLayerNorm) || !may_overflow(node));
}

/// By the constant and the type, so that graphs that share weights still do. The weak pointer tells whether the
/// address still means the same constant.
using Conversions = std::map<std::pair<const Constant*, DType>, std::pair<std::weak_ptr<const Constant>, ConstantPtr>>;

class Narrower {
 public:
  Narrower(Graph& graph, bool to_float16, Conversions& conversions)
      : graph_(graph), to_float16_(to_float16), conversions_(conversions) {}

  void run() {
    std::vector<std::pair<Node*, std::optional<DType>>> nodes;
    Regions regions(graph_);
    for (Node* node : graph_.nodes())
      nodes.emplace_back(node, is_generic(*node) ? regions.type_of(*node) : std::nullopt);
    for (auto [node, dtype] : nodes) {
      if (node->operation.is("Cast")) {
        settle_cast(*node);
        continue;
      }
      if (!dtype && to_float16_ && is_generic(*node) && is_all_float32(*node) && suits_float16(*node))
        dtype = DType::Float16;
      dtype ? retype(*node, *dtype) : restore_inputs(*node);
    }
    restore_inputs(*graph_.sink());
    // Only now, since until here an edge's history has decided what its readers get.
    for (Node* identity : identities_) {
      graph_.replace_uses(identity->output(), identity->input(0));
      graph_.remove_node(identity);
    }
  }

 private:
  bool was_float32(const Edge* edge) const { return is_float32(edge) || narrowed_.contains(edge); }

  /// A pass may have left 16-bit weights in a fused node of float32.
  bool is_all_float32(const Node& node) const {
    const auto fits = [&](const Edge* edge) {
      return edge == nullptr || !is_floating(edge->type.dtype) || was_float32(edge) || (node.body && edge->constant());
    };
    return node.output() != nullptr && node.output()->type.dims && std::ranges::all_of(node.inputs(), fits) &&
           std::ranges::all_of(node.outputs(), fits);
  }

  Edge* converted(Edge* edge, DType dtype) {
    auto& [original, result] = conversions_[{edge->constant().get(), dtype}];
    if (original.expired()) {
      Tensor source = edge->constant()->tensor();
      if (dtype == DType::Float16 && exceeds_float16(edge)) {
        source = source.clone();
        for (float& x : source.span<float>())
          x = std::isfinite(x) ? std::clamp(x, -kLargestFloat16, kLargestFloat16) : x;
      }
      original = edge->constant();
      result = std::make_shared<const Constant>(convert(source, dtype));
    }
    return graph_.add_constant(edge->name, result);
  }

  void give(Node& node, size_t input, DType dtype) {
    Edge* edge = node.input(input);
    if (edge->type.dtype == dtype) return;
    Edge*& cast = casts_[{edge, dtype}];
    if (cast == nullptr) cast = edge->constant() ? converted(edge, dtype) : add_cast(graph_, &node, edge, dtype);
    graph_.set_input(&node, input, cast);
    if (edge->constant()) Graph::release_if_unused(edge);
  }

  void restore_inputs(Node& node) {
    bool widens_weights = false;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const bool is_narrow_weight =
          node.body && is_product(node) && i == 1 && fused::is_half(node.input(1)) && is_float32(node.output());
      widens_weights |= is_narrow_weight;
      if (narrowed_.contains(node.input(i)) || is_narrow_weight) give(node, i, DType::Float32);
    }
    if (widens_weights) adapt_body(node);
  }

  void retype(Node& given, DType dtype) {
    Node* node = &given;
    // As a body, its arithmetic and its scalars stay float32.
    if (is_mapped(given)) {
      const std::vector<Edge*> inputs = outer_inputs({&node, 1});
      const bool has_broadcasts = !given.operation.is("Clip") || inputs == std::vector{given.input(0)};
      if (!inputs.empty() && has_broadcasts) node = as_body(given, inputs);
    }
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (!carries_data(*node, i)) continue;
      if (!takes_any_type(*node, i)) {
        give(*node, i, dtype);
      } else if (fused::is(node->operation, fused::kLayerNorm) && i > 0 && !node->input(i)->constant()) {
        give(*node, i, DType::Float32);
      }
    }
    if (node->operation.is("BatchNormalization")) node->operation.opset = std::max<int64_t>(node->operation.opset, 15);
    for (Edge* output : node->outputs()) {
      if (!is_float32(output)) continue;
      output->type.dtype = dtype;
      narrowed_.emplace(output, dtype);
    }
    if (node->body) adapt_body(*node);
  }

  /// The body is written for the types that the inputs had.
  Node* as_body(Node& node, const std::vector<Edge*>& inputs) {
    const auto set_types = [&](bool as_they_were) {
      for (Edge* input : inputs) {
        if (narrowed_.contains(input)) input->type.dtype = as_they_were ? DType::Float32 : narrowed_.at(input);
      }
    };
    set_types(true);
    Node* const only = &node;
    Node* fused = fuse(graph_, {&only, 1}, {std::string(fused::kDomain), std::string(fused::kElementwise), 1}, inputs);
    set_types(false);
    return fused;
  }

  void settle_cast(Node& cast) {
    const bool was_marked = is_marked(cast);
    std::erase_if(cast.operation.attributes, [](const auto& attribute) { return attribute.first == kWidenedFrom; });
    Edge* input = cast.input(0);
    Edge* output = cast.output();
    if (output == nullptr) return;
    if (was_marked && is_float32(output) && !input->constant()) {
      // Others may read the input as it is, so its readers in the region get an edge of their own.
      cast.operation = {"", "Identity", 13};
      narrowed_.emplace(output, output->type.dtype = input->type.dtype);
      identities_.push_back(&cast);
    } else if (input->type.dtype == output->type.dtype && !was_float32(output)) {
      cast.operation = {"", "Identity", 13};
      identities_.push_back(&cast);
    }
  }

  Graph& graph_;
  bool to_float16_;
  Conversions& conversions_;
  /// The edges that were float32, with their new types.
  std::unordered_map<const Edge*, DType> narrowed_;
  std::map<std::pair<const Edge*, DType>, Edge*> casts_;
  std::vector<Node*> identities_;
};

}  // namespace

void narrow(Graph& graph, bool to_float16) {
  Conversions conversions;
  edit_all(graph, [&](Graph& one) { Narrower(one, to_float16, conversions).run(); });
}

}  // namespace tenspeed::cuda
