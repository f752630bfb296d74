#pragma once

// The structure of a model as its file has it. All text and payloads are views of the file.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/field_numbers.h"
#include "tenspeed/model_info.h"
#include "tenspeed/small_vector.h"

namespace tenspeed::onnx {

struct GraphProto;

using Names = SmallVector<std::string_view, 2>;
using Opsets = std::map<std::string, int64_t>;

struct AttributeProto {
  std::string_view name;
  AttributeKind kind = AttributeKind::Undefined;
  std::string_view message;
  std::string_view reference;  ///< the function's attribute that gives the value, if any
  std::unique_ptr<GraphProto> graph;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;
  std::string_view type;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;  ///< sorted by name
};

struct PortProto {
  std::string_view name;
  std::string_view type;
};

struct InitializerProto {
  std::string_view name;
  std::string_view message;
  bool sparse = false;
};

/// A graph, or the body of a function.
struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<PortProto> inputs;
  std::vector<PortProto> outputs;
  std::vector<InitializerProto> initializers;
  std::vector<NodeProto> nodes;

  // What `link` adds.
  std::unordered_map<std::string_view, size_t> slots;  ///< numbers the values that the graph defines, from 0
  std::vector<size_t> order;                           ///< of the nodes, such that they can run
  std::vector<std::string_view> outer_names;           ///< what it or a subgraph reads and does not define
};

struct FunctionProto {
  GraphProto body;
  Opsets opsets;
  std::vector<AttributeProto> defaults;  ///< sorted by name
};

struct ModelProto {
  ModelMetadata metadata;
  std::string_view graph;
  std::vector<std::string_view> functions;
};

/// Throws unless the bytes have a graph and say which opsets it uses.
ModelProto parse_model(std::string_view message);
/// These two give linked graphs.
GraphProto parse_graph(std::string_view message);
FunctionProto parse_function(std::string_view message);

/// Sorts the nodes, keeping the file's order where that is valid. Throws on a cycle, or a name that is defined twice.
/// The subgraphs must be linked already.
void link(GraphProto& graph);

/// "ai.onnx" is another name for the standard domain.
inline std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// The node's name or, if it has none, one made of its type and its place in the file.
std::string node_name(const GraphProto& graph, size_t index);
/// "node 'conv1' (Conv)", for errors.
std::string describe_node(const GraphProto& graph, size_t index);

}  // namespace tenspeed::onnx
