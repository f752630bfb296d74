#include "formats/onnx/write_graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/declarations.h"
#include "formats/onnx/encode.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/unique_names.h"
#include "ops/fused.h"

namespace tenspeed::onnx {
namespace {

using Names = std::vector<std::string>;
using Messages = std::vector<std::string>;

// For Identity and Constant in a model that imports no standard opset.
constexpr int64_t kFallbackOpset = 16;

std::string encode_node(std::string_view domain, std::string_view type, const Names& inputs, const Names& outputs) {
  std::string message;
  for (const std::string& input : inputs) put(message, node_field::kInput, input);
  for (const std::string& output : outputs) put(message, node_field::kOutput, output);
  put(message, node_field::kType, type);
  if (!domain.empty()) put(message, node_field::kDomain, domain);
  return message;
}

// What the writers of one model share.
struct Library {
  EncodedGraph encoded;
  std::unordered_map<std::string, std::string> function_names;  // by their definitions
};

// Writes the main graph or one function, subgraphs included: all that shares one set of names and one of opsets.
// A function's values are numbered and its nodes are nameless, so that equal bodies give equal bytes.
class GraphWriter {
 public:
  static void write_main_graph(const Model& model, Library& library) {
    GraphWriter(library, library.encoded.opsets, false).write_main_graph(model);
  }

 private:
  using Opsets = std::map<std::string, int64_t>;

  GraphWriter(Library& library, Opsets& opsets, bool in_function)
      : library_(library), opsets_(opsets), in_function_(in_function) {}

  void write_main_graph(const Model& model) {
    const Graph& graph = *model.graph;
    std::string ports;
    std::unordered_set<std::string_view> defined;
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const Port& port = model.inputs[i];
      names_[graph.inputs()[i]] = value_names_.claim(port.name);
      defined.insert(port.name);
      put(ports, graph_field::kInput, encode_port(port.name, port.type));
      if (i < model.defaults.size() && model.defaults[i]) {
        library_.encoded.initializers.push_back({port.name, model.defaults[i].get()});
      }
    }
    std::vector<size_t> copied;
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      const Port& port = model.outputs[i];
      const Edge* edge = graph.outputs()[i];
      put(ports, graph_field::kOutput, encode_port(port.name, complete(port.type, edge->type)));
      if (!defined.insert(port.name).second) continue;
      value_names_.claim(port.name);
      if (!give_name(*edge, port.name)) copied.push_back(i);
    }

    Messages nodes = encode_nodes(graph);
    for (const size_t i : copied) nodes.push_back(encode_identity(graph.outputs()[i], model.outputs[i].name));
    std::string& message = library_.encoded.message;
    for (const std::string& node : nodes) put(message, graph_field::kNode, node);
    const ModelMetadata& metadata = model.metadata;
    put(message, graph_field::kName, metadata.graph_name.empty() ? "main" : metadata.graph_name);
    if (!metadata.graph_description.empty()) put(message, graph_field::kDoc, metadata.graph_description);
    message += ports;
    for (const auto& [edge, name] : names_) {
      DType& dtype = library_.encoded.dtypes[name];
      if (dtype == DType::Undefined) dtype = edge->constant() ? edge->constant()->dtype() : edge->type.dtype;
    }
  }

  // Fails if the value has a name already.
  bool give_name(const Edge& edge, const std::string& name) {
    if (!edge.constant()) return names_.emplace(&edge, name).second;
    if (!constant_names_.emplace(edge.constant().get(), name).second) return false;
    library_.encoded.initializers.push_back({name, edge.constant().get()});
    return true;
  }

  std::string new_name(const std::string& wish) {
    return value_names_.claim(in_function_ || wish.empty() ? "v" : wish);
  }

  std::string name_of(const Edge* edge) {
    if (edge == nullptr) return {};
    std::string& name = names_[edge];
    if (name.empty()) name = edge->constant() ? name_of_constant(*edge) : new_name(edge->name);
    return name;
  }

  Names names_of(std::span<Edge* const> edges) {
    Names names;
    for (const Edge* edge : edges) names.push_back(name_of(edge));
    return names;
  }

  std::string name_of_constant(const Edge& edge) {
    std::string& name = constant_names_[edge.constant().get()];
    if (!name.empty()) return name;
    name = new_name(edge.name);
    if (in_function_) {
      std::string& node = constant_nodes_.emplace_back(encode_node("", "Constant", {}, {name}));
      put(node, node_field::kAttribute, encode_attribute("value", edge.constant()->tensor()));
      needs_standard_opset_ = true;
    } else {
      library_.encoded.initializers.push_back({name, edge.constant().get()});
    }
    return name;
  }

  std::string encode_identity(const Edge* edge, const std::string& name) {
    needs_standard_opset_ = true;
    if (!in_function_) {
      opsets_.emplace("", kFallbackOpset);
      library_.encoded.dtypes[name] = edge->type.dtype;
    }
    return encode_node("", "Identity", {name_of(edge)}, {name});
  }

  // Each output of a subgraph or a function must come from a node of its own, unless it is `passed_through`.
  Names name_outputs(const Graph& graph, Messages& nodes, const std::unordered_set<const Edge*>& passed_through = {}) {
    Names names;
    std::unordered_set<const Edge*> seen;
    for (const Edge* edge : graph.outputs()) {
      names.push_back(name_of(edge));
      const bool is_own = edge->producer() != nullptr || passed_through.contains(edge);
      if (is_own && seen.insert(edge).second) continue;
      names.back() = new_name(edge->name);
      nodes.push_back(encode_identity(edge, names.back()));
    }
    return names;
  }

  Messages encode_nodes(const Graph& graph) {
    Messages nodes;
    for (const Node* node : graph.nodes()) {
      const Operation& operation = node->operation;
      const bool is_call =
          node->body || opsets_.emplace(operation.domain, operation.opset).first->second != operation.opset;
      std::string& message = nodes.emplace_back(is_call ? encode_call(*node) : encode_operator(*node));
      if (!in_function_ && !node->name.empty()) put(message, node_field::kName, node_names_.claim(node->name));
    }
    return nodes;
  }

  std::string encode_operator(const Node& node) {
    const Operation& operation = node.operation;
    const std::span<Edge* const> edges(node.inputs());
    Names inputs = names_of(edges.first(edges.size() - node.capture_count));
    // Loop's two optional inputs must be listed even where they are omitted.
    if (operation.is("Loop") && inputs.size() < 2) inputs.resize(2);
    std::string message = encode_node(operation.domain, operation.type, inputs, names_of(node.outputs()));
    for (const auto& [name, value] : operation.attributes) {
      put(message, node_field::kAttribute, encode_attribute(name, value));
    }
    for (const Subgraph& subgraph : node.subgraphs) {
      put(message, node_field::kAttribute, encode_graph_attribute(subgraph.attribute, encode_subgraph(node, subgraph)));
    }
    return message;
  }

  std::string encode_subgraph(const Node& node, const Subgraph& subgraph) {
    const Graph& graph = *subgraph.graph;
    std::string message;
    put(message, graph_field::kName, subgraph.attribute);
    const size_t own_inputs = graph.inputs().size() - node.capture_count;
    // These may be sequences, which Identity does not take before opset 14.
    std::unordered_set<const Edge*> untyped_inputs;
    for (size_t i = 0; i < own_inputs; ++i) {
      if (graph.inputs()[i]->type.dtype == DType::Undefined) untyped_inputs.insert(graph.inputs()[i]);
      put(message, graph_field::kInput,
          encode_port(name_of(graph.inputs()[i]), declare(subgraph_input_type(node, graph, i))));
    }
    const size_t first_capture = node.inputs().size() - node.capture_count;
    for (size_t i = 0; i < node.capture_count; ++i) {
      names_[graph.inputs()[own_inputs + i]] = name_of(node.input(first_capture + i));
    }
    Messages nodes = encode_nodes(graph);
    const Names outputs = name_outputs(graph, nodes, untyped_inputs);
    for (const std::string& inner : nodes) put(message, graph_field::kNode, inner);
    for (size_t i = 0; i < outputs.size(); ++i) {
      put(message, graph_field::kOutput, encode_port(outputs[i], declare(graph.outputs()[i]->type)));
    }
    return message;
  }

  // For a fused node, and for one whose opset is not the one in force here.
  std::string encode_call(const Node& node) {
    Opsets opsets;
    GraphWriter function(library_, opsets, true);
    Names inputs;
    std::string definition;
    if (node.body) {
      inputs = names_of(node.inputs());
      definition = function.define_by_body(*node.body);
    } else {
      const std::vector<Edge*> parameters = distinct(node.inputs());
      inputs = names_of(parameters);
      definition = function.define_by_node(node, parameters);
    }
    Names outputs = names_of(node.outputs());
    std::erase(inputs, "");
    std::erase(outputs, "");
    opsets_.emplace(fused::kDomain, 1);
    return encode_node(fused::kDomain, add_function(node.operation.type, std::move(definition)), inputs, outputs);
  }

  static std::vector<Edge*> distinct(const std::vector<Edge*>& edges) {
    std::unordered_set<const Edge*> seen = {nullptr};
    std::vector<Edge*> kept;
    for (Edge* edge : edges) {
      if (seen.insert(edge).second) kept.push_back(edge);
    }
    return kept;
  }

  std::string define_by_body(const Graph& body) {
    const Names inputs = names_of(body.inputs());
    Messages nodes = encode_nodes(body);
    const Names outputs = name_outputs(body, nodes);
    return define(inputs, outputs, nodes);
  }

  std::string define_by_node(const Node& node, const std::vector<Edge*>& parameters) {
    Names inputs;
    for (const Edge* parameter : parameters) inputs.push_back(names_[parameter] = new_name({}));
    opsets_.emplace(node.operation.domain, node.operation.opset);
    const Messages nodes = {encode_operator(node)};
    Names outputs = names_of(node.outputs());
    std::erase(outputs, "");
    return define(inputs, outputs, nodes);
  }

  // A FunctionProto that lacks its name.
  std::string define(const Names& inputs, const Names& outputs, const Messages& nodes) {
    Opsets& model_opsets = library_.encoded.opsets;
    if (needs_standard_opset_) opsets_.emplace("", model_opsets.contains("") ? model_opsets.at("") : kFallbackOpset);
    std::string message;
    put(message, function_field::kDomain, fused::kDomain);
    for (const std::string& input : inputs) put(message, function_field::kInput, input);
    for (const std::string& output : outputs) put(message, function_field::kOutput, output);
    for (const std::string& node : constant_nodes_) put(message, function_field::kNode, node);
    for (const std::string& node : nodes) put(message, function_field::kNode, node);
    for (const auto& [domain, version] : opsets_) {
      put(message, function_field::kOpset, encode_opset(domain, version));
      model_opsets.emplace(domain, version);
    }
    return message;
  }

  // Returns the function's name.
  std::string add_function(const std::string& stem, std::string definition) {
    std::string& name = library_.function_names[stem + '\0' + definition];
    if (!name.empty()) return name;
    name = stem + '_' + std::to_string(library_.encoded.functions.size());
    put(definition, function_field::kName, name);
    library_.encoded.functions.push_back(std::move(definition));
    return name;
  }

  Library& library_;
  Opsets& opsets_;
  const bool in_function_;
  bool needs_standard_opset_ = false;
  UniqueNames value_names_;
  UniqueNames node_names_;
  std::unordered_map<const Edge*, std::string> names_;
  std::unordered_map<const Constant*, std::string> constant_names_;
  Messages constant_nodes_;
};

}  // namespace

EncodedGraph encode_graph(const Model& model) {
  Library library{{.opsets = model.metadata.opsets}};
  GraphWriter::write_main_graph(model, library);
  return std::move(library.encoded);
}

int64_t ir_version(const ModelMetadata& metadata, const EncodedGraph& graph) {
  int64_t needed = graph.initializers.empty() ? kFirstIrWithOpsets : kFirstIrWithDefaults;
  if (!graph.functions.empty()) needed = kFirstIrWithFunctions;
  return std::clamp(metadata.ir_version, needed, kNewestKnownIr);
}

}  // namespace tenspeed::onnx
