#include "cache/model_archive.h"

#include "ops/symbol_ids.h"

namespace tenspeed::cache {

// Each struct is taken apart by a structured binding, so that a new field fails to compile here instead of being lost.

void transfer(Archive& archive, Tensor& tensor) {
  DType dtype = tensor.dtype();
  Shape shape = tensor.shape();
  archive(dtype, shape);
  if (dtype == DType::Undefined) return;
  if (archive.reading()) tensor = Tensor(dtype, shape);
  if (dtype != DType::String) return archive.bytes(tensor.raw(), tensor.byte_size());
  for (std::string& text : tensor.span<std::string>()) archive(text);
}

static void transfer(Archive& archive, DeclaredDim& dim) {
  auto& [size, name] = dim;
  archive(size, name);
}

static void transfer(Archive& archive, DeclaredType& type) {
  auto& [kind, dtype, shape, element] = type;
  std::optional<DeclaredType> inner = element ? std::optional(*element) : std::nullopt;
  archive(kind, dtype, shape, inner);
  if (archive.reading() && inner) element = std::make_shared<const DeclaredType>(*inner);
}

static void transfer(Archive& archive, Port& port) {
  auto& [name, type] = port;
  archive(name, type);
}

static void transfer(Archive& archive, ModelMetadata& metadata) {
  auto& [ir_version, opsets, producer, release, domain, version, text, graph_name, graph_text, custom] = metadata;
  archive(ir_version, opsets, producer, release, domain, version, text, graph_name, graph_text, custom);
}

static void transfer(Archive& archive, TypeInfo& type) {
  auto& [dtype, dims, contents] = type;
  archive(dtype, dims, contents);
}

template <size_t... kKinds>
static void become(Attribute& attribute, size_t kind, std::index_sequence<kKinds...> /*all*/) {
  ((kind == kKinds ? void(attribute.emplace<kKinds>()) : void()), ...);
}

static void transfer(Archive& archive, Attribute& attribute) {
  size_t kind = attribute.index();
  archive(kind);
  if (archive.reading()) become(attribute, kind, std::make_index_sequence<std::variant_size_v<Attribute>>());
  std::visit(archive, attribute);
}

static void transfer(Archive& archive, Operation& operation) {
  auto& [domain, type, opset, attributes] = operation;
  archive(domain, type, opset, attributes);
}

namespace {

constexpr uint64_t kAbsent = UINT64_MAX;

/// An edge is described where it first appears, and is named by its number from then on.
class GraphWriter {
 public:
  GraphWriter(Archive& archive, ConstantNumbers& numbers) : archive_(archive), numbers_(numbers) {}

  void write(const Graph& graph) {
    write(graph.inputs());
    const std::vector<Node*> nodes = graph.nodes();
    archive_.write<uint64_t>(nodes.size());
    for (const Node* node : nodes) write(*node);
    write(graph.outputs());
  }

 private:
  void write(const Node& node) {
    write(node.inputs());
    write(node.outputs());
    archive_.write(node.name, node.operation, node.sources, node.capture_count, node.subgraphs.size(), !!node.body);
    for (const Subgraph& subgraph : node.subgraphs) {
      archive_.write(subgraph.attribute);
      GraphWriter(archive_, numbers_).write(*subgraph.graph);
    }
    if (node.body) GraphWriter(archive_, numbers_).write(*node.body);
  }

  void write(const std::vector<Edge*>& edges) {
    archive_.write<uint64_t>(edges.size());
    for (const Edge* edge : edges) {
      const auto [entry, is_new] = edges_.try_emplace(edge, edges_.size() - 1);
      archive_.write(entry->second);
      if (!is_new) continue;
      archive_.write(edge->name, edge->type, edge->constant() ? numbers_.number_of(edge->constant()) : kAbsent);
    }
  }

  Archive& archive_;
  ConstantNumbers& numbers_;
  std::unordered_map<const Edge*, uint64_t> edges_{{nullptr, kAbsent}};
};

class GraphReader {
 public:
  GraphReader(Archive& archive, const std::vector<ConstantPtr>& constants) : archive_(archive), constants_(constants) {}

  std::unique_ptr<Graph> read() {
    read_edges(true);
    for (auto count = archive_.read<uint64_t>(); count > 0; --count) read_node();
    for (Edge* output : read_edges()) graph_->add_output(output);
    return std::move(graph_);
  }

 private:
  void read_node() {
    const std::vector<Edge*> inputs = read_edges();
    const std::vector<Edge*> outputs = read_edges();
    Node& node = *graph_->add_node({}, {}, inputs, outputs);
    size_t subgraph_count = 0;
    bool has_body = false;
    archive_(node.name, node.operation, node.sources, node.capture_count, subgraph_count, has_body);
    for (; subgraph_count > 0; --subgraph_count) {
      node.subgraphs.push_back({archive_.read<std::string>(), GraphReader(archive_, constants_).read()});
    }
    if (has_body) node.body = GraphReader(archive_, constants_).read();
  }

  std::vector<Edge*> read_edges(bool are_inputs = false) {
    std::vector<Edge*> edges;
    for (auto count = archive_.read<uint64_t>(); count > 0; --count) {
      const auto number = archive_.read<uint64_t>();
      if (number == edges_.size()) edges_.push_back(read_new_edge(are_inputs));
      edges.push_back(number == kAbsent ? nullptr : edges_.at(number));
    }
    return edges;
  }

  Edge* read_new_edge(bool is_input) {
    std::string name;
    TypeInfo type;
    uint64_t constant = 0;
    archive_(name, type, constant);
    Edge* edge = is_input              ? graph_->add_input(std::move(name))
                 : constant == kAbsent ? graph_->add_edge(std::move(name))
                                       : graph_->add_constant(std::move(name), constants_.at(constant));
    edge->type = std::move(type);
    return edge;
  }

  Archive& archive_;
  const std::vector<ConstantPtr>& constants_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  std::vector<Edge*> edges_;
};

}  // namespace

uint64_t ConstantNumbers::number_of(const ConstantPtr& constant) {
  const auto [entry, is_new] = numbers_.try_emplace(constant.get(), constants_.size());
  if (is_new) constants_.push_back(constant);
  return entry->second;
}

void write_model(Archive& archive, const Model& model, ConstantNumbers& numbers) {
  const auto& [origin, metadata, graph, inputs, defaults, outputs] = model;
  archive.write(new_symbol_id(), metadata, inputs, outputs);
  for (const ConstantPtr& constant : defaults) archive.write(constant ? numbers.number_of(constant) : kAbsent);
  GraphWriter(archive, numbers).write(*graph);
}

Model read_model(Archive& archive, const std::vector<ConstantPtr>& constants) {
  Model model;
  reserve_symbol_ids(archive.read<uint64_t>());
  archive(model.metadata, model.inputs, model.outputs);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const auto number = archive.read<uint64_t>();
    model.defaults.push_back(number == kAbsent ? nullptr : constants.at(number));
  }
  model.graph = GraphReader(archive, constants).read();
  return model;
}

}  // namespace tenspeed::cache
