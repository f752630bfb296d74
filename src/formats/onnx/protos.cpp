#include "formats/onnx/protos.h"

#include <algorithm>

#include "core/check.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/read_limits.h"

namespace tenspeed::onnx {
namespace {

GraphProto parse_nested_graph(std::string_view message, int depth);

// The oldest files do not say which kind an attribute is.
AttributeKind kind_held_in(uint32_t number) {
  static_assert(attribute_field::kGraphs - attribute_field::kName == static_cast<int>(AttributeKind::Graphs));
  if (number > attribute_field::kGraphs) return AttributeKind::Undefined;
  return static_cast<AttributeKind>(number - attribute_field::kName);
}

AttributeProto parse_attribute(std::string_view message, int depth) {
  AttributeProto attribute{.message = message};
  for (Fields field(message); field.next();) {
    if (field.number() == attribute_field::kName) attribute.name = field.bytes();
    if (field.number() == attribute_field::kReference) attribute.reference = field.bytes();
    if (field.number() == attribute_field::kKind && field.integer() != 0) {
      attribute.kind = static_cast<AttributeKind>(field.integer());
    }
    if (attribute.kind == AttributeKind::Undefined) attribute.kind = kind_held_in(field.number());
  }
  if (attribute.kind == AttributeKind::Graph && attribute.reference.empty()) {
    attribute.graph =
        std::make_unique<GraphProto>(parse_nested_graph(find_bytes(message, attribute_field::kGraph), depth + 1));
  }
  return attribute;
}

// Sorted names can be searched, and show duplicates, without a table for each node.
void sort_attributes(std::vector<AttributeProto>& attributes, std::string_view owner) {
  std::ranges::sort(attributes, {}, &AttributeProto::name);
  const auto twice = std::ranges::adjacent_find(attributes, {}, &AttributeProto::name);
  if (twice != attributes.end()) fail(ErrorCode::InvalidGraph, "{} has the attribute '{}' twice", owner, twice->name);
}

void parse_node(std::string_view message, int depth, NodeProto& node) {
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == node_field::kInput) node.inputs.push_back(field.bytes());
    if (number == node_field::kOutput) node.outputs.push_back(field.bytes());
    if (number == node_field::kName) node.name = field.bytes();
    if (number == node_field::kType) node.type = field.bytes();
    if (number == node_field::kDomain) node.domain = canonical_domain(field.bytes());
    if (number == node_field::kOverload) node.overload = field.bytes();
    if (number == node_field::kAttribute) node.attributes.push_back(parse_attribute(field.bytes(), depth));
  }
  if (node.type.empty()) fail(ErrorCode::InvalidGraph, "node '{}' names no operator", node.name);
  while (!node.outputs.empty() && node.outputs.back().empty()) node.outputs.pop_back();
  sort_attributes(node.attributes, node.type);
}

PortProto parse_port(std::string_view message) {
  return {find_bytes(message, value_info_field::kName), find_bytes(message, value_info_field::kType)};
}

InitializerProto parse_initializer(std::string_view message, bool sparse) {
  const std::string_view named = sparse ? find_bytes(message, sparse_field::kValues) : message;
  return {find_bytes(named, tensor_field::kName), message, sparse};
}

GraphProto parse_nested_graph(std::string_view message, int depth) {
  if (depth > kMostNestedGraphs) fail(ErrorCode::InvalidGraph, "graphs nest more than {} deep", kMostNestedGraphs);
  GraphProto graph;
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == graph_field::kNode) parse_node(field.bytes(), depth, graph.nodes.emplace_back());
    if (number == graph_field::kName) graph.name = field.bytes();
    if (number == graph_field::kDoc) graph.description = field.bytes();
    if (number == graph_field::kInput) graph.inputs.push_back(parse_port(field.bytes()));
    if (number == graph_field::kOutput) graph.outputs.push_back(parse_port(field.bytes()));
    if (number == graph_field::kInitializer || number == graph_field::kSparseInitializer) {
      graph.initializers.push_back(parse_initializer(field.bytes(), number == graph_field::kSparseInitializer));
    }
  }
  link(graph);
  return graph;
}

void parse_opset(std::string_view message, Opsets& opsets) {
  int64_t& version = opsets[std::string(canonical_domain(find_bytes(message, opset_field::kDomain)))];
  for (Fields field(message); field.next();) {
    // A domain that is imported twice binds to the higher version.
    if (field.number() == opset_field::kVersion) version = std::max(version, field.integer());
  }
}

}  // namespace

ModelProto parse_model(std::string_view message) {
  ModelProto model;
  ModelMetadata& metadata = model.metadata;
  int graphs = 0;
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == model_field::kIrVersion) metadata.ir_version = field.integer();
    if (number == model_field::kProducerName) metadata.producer_name = field.bytes();
    if (number == model_field::kProducerVersion) metadata.producer_version = field.bytes();
    if (number == model_field::kDomain) metadata.domain = field.bytes();
    if (number == model_field::kVersion) metadata.version = field.integer();
    if (number == model_field::kDoc) metadata.description = field.bytes();
    if (number == model_field::kOpset) parse_opset(field.bytes(), metadata.opsets);
    if (number == model_field::kFunction) model.functions.push_back(field.bytes());
    if (number == model_field::kMetadata) {
      const auto [key, value] = read_entry(field.bytes());
      metadata.custom[std::string(key)] = value;
    }
    if (number == model_field::kGraph) {
      model.graph = field.bytes();
      ++graphs;
    }
  }
  if (graphs != 1) {
    fail(ErrorCode::InvalidProtobuf, "expected an ONNX model with one graph, got {}",
         graphs == 0 ? "no graph; it may be cut off" : "several");
  }
  if (metadata.opsets.empty()) {
    if (metadata.ir_version >= kFirstIrWithOpsets) {
      fail(ErrorCode::InvalidProtobuf, "expected the model to import an opset, got none; it may be cut off");
    }
    metadata.opsets[""] = 1;
  }
  return model;
}

GraphProto parse_graph(std::string_view message) { return parse_nested_graph(message, 0); }

FunctionProto parse_function(std::string_view message) {
  FunctionProto function;
  GraphProto& body = function.body;
  for (Fields field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == function_field::kName) body.name = field.bytes();
    if (number == function_field::kInput) body.inputs.push_back({field.bytes()});
    if (number == function_field::kOutput) body.outputs.push_back({field.bytes()});
    if (number == function_field::kNode) parse_node(field.bytes(), 0, body.nodes.emplace_back());
    if (number == function_field::kOpset) parse_opset(field.bytes(), function.opsets);
    if (number == function_field::kDefault) function.defaults.push_back(parse_attribute(field.bytes(), 0));
  }
  sort_attributes(function.defaults, body.name);
  link(body);
  return function;
}

std::string node_name(const GraphProto& graph, size_t index) {
  const NodeProto& node = graph.nodes[index];
  return node.name.empty() ? std::string(node.type).append("_").append(std::to_string(index)) : std::string(node.name);
}

std::string describe_node(const GraphProto& graph, size_t index) {
  return format("node '{}' ({})", node_name(graph, index), graph.nodes[index].type);
}

}  // namespace tenspeed::onnx
