#include <numeric>
#include <unordered_map>

#include "ops/evaluate.h"
#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

constexpr int64_t kEntries = 256;
constexpr size_t kMostNodes = 24;

bool is_pointwise(const Node& node) {
  if (node.body || node.outputs().size() != 1) return false;
  return fused::is_elementwise(node) ||
         is_one_of(node, {"Celu", "Elu", "Log", "Mish", "Pow", "PRelu", "Selu", "Softplus", "Softsign"});
}

const Node* lookup_of(const Edge* edge) {
  return edge->producer() != nullptr && fused::is(edge->producer()->operation, fused::kLookup) ? edge->producer()
                                                                                               : nullptr;
}

/// The nodes that compute an edge from scalars and from tensors of bytes, each after those that it reads.
class Function {
 public:
  explicit Function(const Node& quantizer) : is_valid_(add(quantizer.input(0))) { nodes_.push_back(&quantizer); }

  /// The one tensor that it depends on, if there is such. It sees through Lookups where that takes none twice, or where
  /// it must.
  Edge* find_argument() {
    if (!is_valid_ || sources_.empty()) return nullptr;
    const auto behind = [](Edge* edge) { return lookup_of(edge) != nullptr ? lookup_of(edge)->input(0) : edge; };
    Edge* argument = sources_[0];
    if (sources_.size() > 1 || is_private()) argument = behind(argument);
    for (Edge* source : sources_) {
      if (source != argument && behind(source) != argument) return nullptr;
    }
    return most_rank_ <= rank_of(argument).value_or(0) ? argument : nullptr;
  }

  /// Its result for each byte, in their unsigned order.
  Tensor table_for(const Edge* argument) const {
    Tensor all(argument->type.dtype, {kEntries});
    std::iota(static_cast<uint8_t*>(all.raw()), static_cast<uint8_t*>(all.raw()) + kEntries, 0);
    std::unordered_map<const Edge*, Value> values;
    for (const Edge* source : sources_)
      values[source] = source == argument ? all : lookup_of(source)->input(1)->constant()->tensor();
    for (const Node* node : nodes_) {
      std::vector<const Value*> inputs;
      for (const Edge* input : node->inputs()) {
        if (input != nullptr && !values.contains(input)) values[input] = input->constant()->tensor().reshaped({});
        inputs.push_back(input != nullptr ? &values.at(input) : nullptr);
      }
      values[node->output()] = evaluate(node->operation, inputs, 1)[0];
    }
    return values.at(nodes_.back()->output()).tensor();
  }

 private:
  bool add(Edge* edge) {
    if (edge == nullptr) return true;
    if (edge->constant()) {
      most_rank_ = std::max(most_rank_, edge->constant()->shape().size());
      return edge->constant()->size() == 1;
    }
    const Node* node = edge->producer();
    if (contains(nodes_, node)) return true;
    if (node == nullptr || !is_float32(edge) || ++visited_ > kMostNodes) return false;
    if (dequantizer_of(edge)) {
      if (!contains(sources_, node->input(0))) sources_.push_back(node->input(0));
    } else if (!is_pointwise(*node) || !std::ranges::all_of(node->inputs(), [&](Edge* input) { return add(input); })) {
      return false;
    }
    nodes_.push_back(node);
    return true;
  }

  bool is_private() const {
    const auto stays_inside = [&](const Edge* edge) {
      return std::ranges::all_of(edge->uses(), [&](const Use& use) { return contains(nodes_, use.node); });
    };
    return stays_inside(sources_[0]) && std::all_of(nodes_.begin(), nodes_.end() - 1,
                                                    [&](const Node* node) { return stays_inside(node->output()); });
  }

  Nodes nodes_;
  std::vector<Edge*> sources_;
  size_t most_rank_ = 0;
  size_t visited_ = 0;
  bool is_valid_;
};

bool is_identity(const Tensor& table) {
  const auto* bytes = static_cast<const uint8_t*>(table.raw());
  for (int64_t i = 0; i < kEntries; ++i) {
    if (bytes[i] != i) return false;
  }
  return true;
}

/// A signed byte below zero counts from the end of the table, as its unsigned order has it.
Patch replace_with_lookup(const Node& root, Edge* argument, const Tensor& table) {
  Operation cast = standard_operation("Cast", root);
  cast.set("to", static_cast<int64_t>(DType::Int32));
  const Patch written_out =
      Patch::replace({{cast, {argument}}, {standard_operation("Gather", root), {table, StepResult{0}}}});
  return Patch([=](Graph& graph, Node& quantizer) {
    const std::vector<Node*> added = written_out.apply(graph, quantizer);
    const std::optional<Patch> lookup =
        Patch::fuse(*added[1], {added[0], added[1]}, fused_operation(fused::kLookup), {argument, added[1]->input(0)});
    return lookup ? lookup->apply(graph, *added[1]) : added;
  });
}

}  // namespace

/// Whatever is computed from one byte and quantised again has only 256 answers.
std::optional<Patch> tabulate(const Node& root) {
  if (!as_quantizer(root)) return std::nullopt;
  Function function(root);
  Edge* argument = function.find_argument();
  if (argument == nullptr) return std::nullopt;
  const Tensor table = function.table_for(argument);
  if (table.dtype() == argument->type.dtype && is_identity(table)) return Patch::forward({argument});
  return replace_with_lookup(root, argument, table);
}

}  // namespace tenspeed::passes
