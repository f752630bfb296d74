#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/model.h"

namespace tenspeed::onnx {

struct Initializer {
  std::string name;
  const Constant* constant;
};

/// A model's graph as protobuf, but for the weights, which are streamed.
struct EncodedGraph {
  std::string message;  ///< a GraphProto that lacks the initializers
  std::vector<Initializer> initializers;
  std::vector<std::string> functions;  ///< FunctionProtos, each after those that it calls
  std::map<std::string, int64_t> opsets;
  std::unordered_map<std::string, DType> dtypes;  ///< of the values outside functions; Undefined where unknown
};

EncodedGraph encode_graph(const Model& model);

/// The model's own, raised as far as the graph needs.
int64_t ir_version(const ModelMetadata& metadata, const EncodedGraph& graph);

}  // namespace tenspeed::onnx
