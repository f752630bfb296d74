#include "quantize/stages.h"

#include <algorithm>
#include <unordered_set>

#include "quantize/graph_editing.h"
#include "quantize/node_filter.h"
#include "quantize/tensor_store.h"

namespace tenspeed::quantize {
namespace {

using EdgeSet = std::unordered_set<const Edge*>;

bool is_constant(const Edge* edge) { return edge == nullptr || edge->constant(); }

/// Such a node runs in each stage that reads it: its result is a whole weight, or it fuses with its reader.
bool goes_with_readers(const Node& node) {
  const std::string& type = node.operation.type;
  if (is_listed(type, "DequantizeLinear DynamicQuantizeLinear")) return true;
  return is_listed(type, "Cast Identity Transpose") && is_constant(node.input(0));
}

size_t weight_bytes(const Node& node) {
  size_t bytes = 0;
  for (const Edge* input : node.inputs()) bytes += input && input->constant() ? input->constant()->byte_size() : 0;
  for (const Subgraph& subgraph : node.subgraphs) {
    for (const Node* inner : subgraph.graph->nodes()) bytes += weight_bytes(*inner);
  }
  return bytes;
}

size_t bytes_to_run(const Node& node) {
  if (goes_with_readers(node)) return 0;
  size_t bytes = weight_bytes(node);
  for (const Edge* input : node.inputs()) {
    if (input && input->producer() && goes_with_readers(*input->producer())) bytes += weight_bytes(*input->producer());
  }
  return bytes;
}

/// The position of each stage's first node, and then the number of nodes.
std::vector<size_t> find_borders(const std::vector<Node*>& nodes) {
  std::vector<size_t> borders = {0};
  size_t total = 0;
  size_t in_stage = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const size_t bytes = bytes_to_run(*nodes[i]);
    // A bias stays with its product.
    const bool is_large = bytes > most_resident_bytes() / 1024;
    if (is_large && in_stage > 0 && in_stage + bytes > most_resident_bytes() / 8) {
      borders.push_back(i);
      in_stage = 0;
    }
    in_stage += bytes;
    total += bytes;
  }
  if (total <= most_resident_bytes()) borders.resize(1);
  borders.push_back(nodes.size());
  return borders;
}

/// Adds what the stage reads to `wanted`.
Stage make_stage(const std::vector<Node*>& nodes, size_t first, size_t end, EdgeSet& wanted) {
  Stage stage;
  EdgeSet needed;
  std::vector<const Edge*> read;
  for (size_t i = end; i-- > 0;) {
    const Node& node = *nodes[i];
    if (i < first && !goes_with_readers(node)) continue;
    bool is_needed = false;
    for (const Edge* output : node.outputs()) {
      const bool leaves = i >= first && wanted.contains(output);
      if (leaves) stage.outputs.push_back(output);
      is_needed |= needed.erase(output) > 0 || leaves;
    }
    if (!is_needed) continue;
    stage.nodes.push_back(&node);
    for (const Edge* input : node.inputs()) {
      if (!is_constant(input) && needed.insert(input).second) read.push_back(input);
    }
  }
  std::ranges::reverse(stage.nodes);
  std::ranges::copy_if(read, std::back_inserter(stage.inputs), [&](const Edge* edge) { return needed.contains(edge); });
  wanted.insert(stage.inputs.begin(), stage.inputs.end());
  return stage;
}

/// Symbols mean nothing without the inputs that they came from.
TypeInfo without_symbols(const TypeInfo& known) {
  TypeInfo type{known.dtype, known.dims};
  for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
    if (!(*type.dims)[axis].is_constant()) (*type.dims)[axis] = Dim::unknown();
  }
  return type;
}

/// A constant that is asked for aligned elements keeps the copy, so the session gets a view to ask.
ConstantPtr view_of(const ConstantPtr& constant) {
  const Constant::Stored stored{constant->bytes(), constant, true, [constant] { constant->done_reading(); }};
  return std::make_shared<const Constant>(constant->dtype(), constant->shape(), stored);
}

}  // namespace

std::vector<Stage> split_into_stages(const Graph& graph, std::span<const Edge* const> wanted) {
  const std::vector<Node*> nodes = graph.nodes();
  const std::vector<size_t> borders = find_borders(nodes);
  EdgeSet all_wanted(wanted.begin(), wanted.end());
  std::vector<Stage> stages;
  for (size_t i = borders.size() - 1; i-- > 0;) {
    Stage stage = make_stage(nodes, borders[i], borders[i + 1], all_wanted);
    if (!stage.nodes.empty()) stages.push_back(std::move(stage));
  }
  std::ranges::reverse(stages);
  return stages;
}

Model model_of(const Stage& stage, const Model& model) {
  Model part{model.origin, model.metadata};
  GraphCopier copier(*part.graph);
  for (const Edge* input : stage.inputs) {
    copier.copy_input(*input, without_symbols(input->type));
    part.inputs.push_back({input->name});
    part.defaults.emplace_back();
  }
  for (const Node* node : stage.nodes) copier.copy_node(*node);
  for (const Edge* output : stage.outputs) {
    copier.copy_output(*output);
    part.outputs.push_back({output->name});
  }
  EdgeSet views;
  for_each_node(*part.graph, [&](Graph& graph, const Node& node) {
    for (Edge* input : node.inputs()) {
      if (!input || !input->constant() || input->type.dtype == DType::String || views.contains(input)) continue;
      Edge* view = graph.add_constant(input->name, view_of(input->constant()));
      graph.replace_uses(input, view);
      views.insert(view);
    }
  });
  return part;
}

}  // namespace tenspeed::quantize
