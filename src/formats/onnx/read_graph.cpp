#include "formats/onnx/read_graph.h"

#include "core/check.h"
#include "formats/onnx/functions.h"
#include "formats/onnx/read_attribute.h"
#include "formats/onnx/read_limits.h"
#include "formats/onnx/read_type.h"
#include "formats/onnx/scope.h"

namespace tenspeed::onnx {
namespace {

Port read_port(const PortProto& port, std::string_view role, const Overrides& overrides = {}) try {
  DeclaredType type = read_type(port.type);
  override_dimensions(overrides, port.type, type);
  return {std::string(port.name), std::move(type)};
} catch (...) {
  rethrow_at(format("{} '{}'", role, port.name));
}

class GraphReader {
 public:
  GraphReader(const ModelProto& proto, TensorReader& tensors, const Overrides& overrides)
      : metadata_(proto.metadata), tensors_(tensors), overrides_(overrides), functions_(proto.functions) {}

  void read_main_graph(const GraphProto& proto, Model& model) {
    Target target(*model.graph);
    Scope scope(proto, target, nullptr, nullptr);
    add_initializers(scope);
    for (const PortProto& input : proto.inputs) {
      Edge*& edge = scope[input.name];
      if (edge != nullptr && metadata_.ir_version < kFirstIrWithDefaults) continue;
      const Port& port = model.inputs.emplace_back(read_port(input, "input", overrides_));
      model.defaults.push_back(edge != nullptr ? edge->constant() : nullptr);
      if (edge != nullptr) Graph::release_if_unused(edge);
      edge = model.graph->add_input(port.name, input_type(port, model.defaults.back()));
    }
    add_nodes(scope);
    add_outputs(scope);
    // An output's denotation does not say that it has the size of an input's.
    const Overrides by_name{overrides_.dimensions_by_name};
    for (const PortProto& output : proto.outputs) model.outputs.push_back(read_port(output, "output", by_name));
  }

 private:
  // Nothing checks a default when the model runs, so the type promises only what the default has too.
  static TypeInfo input_type(const Port& port, const ConstantPtr& fallback) {
    TypeInfo type = type_of(port.type);
    if (!fallback) return type;
    if (type.dtype != DType::Undefined && type.dtype != fallback->dtype()) {
      fail(ErrorCode::InvalidGraph, "input '{}' is declared as {}, but its initializer is {}", port.name, type.dtype,
           fallback->dtype());
    }
    if (type.dims && type.dims->size() != fallback->shape().size()) type.dims.reset();
    for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
      if ((*type.dims)[axis] != fallback->shape()[axis]) (*type.dims)[axis] = Dim::unknown();
    }
    return type;
  }

  void add_initializers(Scope& scope) {
    for (const InitializerProto& initializer : scope.proto.initializers) {
      try {
        add_constant(scope, initializer.name,
                     read_once(initializer.message, [&] { return read_initializer(initializer); }));
      } catch (...) {
        rethrow_at(format("initializer '{}'", initializer.name));
      }
    }
  }

  ConstantPtr read_initializer(const InitializerProto& initializer) {
    if (initializer.sparse) return tensors_.read_sparse(initializer.message);
    const auto replacement = overrides_.initializers.find(std::string(initializer.name));
    if (replacement == overrides_.initializers.end()) return tensors_.read(initializer.message);
    return TensorReader::replace(initializer.message, replacement->second);
  }

  void add_constant(Scope& scope, std::string_view name, ConstantPtr constant) {
    charge(sizeof(Edge) + name.size());
    scope[name] = scope.target.graph().add_constant(std::string(name), std::move(constant));
  }

  // The calls of a function share its constants.
  template <class Read>
  ConstantPtr read_once(std::string_view message, Read read) {
    if (calls_ == 0) return read();
    ConstantPtr& constant = inlined_constants_[message.data()];
    if (!constant) constant = read();
    return constant;
  }

  static void add_outputs(const Scope& scope) {
    for (const PortProto& output : scope.proto.outputs) {
      try {
        Edge* edge = scope.resolve(output.name);
        if (edge == nullptr) fail(ErrorCode::InvalidGraph, "expected a value, got an omitted one");
        scope.target.graph().add_output(edge);
      } catch (...) {
        rethrow_at(format("output '{}'", output.name));
      }
    }
  }

  void add_nodes(Scope& scope) {
    for (const size_t index : scope.proto.order) {
      try {
        add_node(scope, index);
      } catch (...) {
        rethrow_at(describe_node(scope.proto, index));
      }
    }
  }

  void add_node(Scope& scope, size_t index) {
    const NodeProto& proto = scope.proto.nodes[index];
    std::string name = node_name(scope.proto, index);
    if (scope.call != nullptr) name.insert(0, scope.call->prefix);
    charge(sizeof(Node) + name.size() + proto.domain.size() + proto.type.size() +
           proto.attributes.size() * sizeof(Attribute));
    for (const std::string_view input : proto.inputs) charge(2 * sizeof(Use) + input.size());
    for (const std::string_view output : proto.outputs) charge(sizeof(Use) + output.size());

    if (proto.domain.empty() && proto.type == "Constant") return add_constant_node(scope, proto);
    const int64_t opset = opset_of(scope, proto.domain);
    if (const FunctionProto* function = functions_.find_to_inline(proto, opset)) {
      return inline_call({*function, proto, scope, name + '/'}, scope);
    }
    add_operator(scope, proto, std::move(name), opset);
  }

  int64_t opset_of(const Scope& scope, std::string_view domain) const {
    for (const Opsets* opsets : {scope.call != nullptr ? &scope.call->function.opsets : nullptr, &metadata_.opsets}) {
      if (opsets == nullptr) continue;
      if (const auto found = opsets->find(std::string(domain)); found != opsets->end()) return found->second;
    }
    if (domain.empty()) fail(ErrorCode::InvalidGraph, "expected the model to import the standard opset, got none");
    // Tools that add contrib operators often forget the import, and those domains have only one version.
    return 1;
  }

  void add_constant_node(Scope& scope, const NodeProto& proto) {
    if (!proto.inputs.empty() || proto.outputs.size() != 1) {
      fail(ErrorCode::InvalidGraph, "expected no input and one output, got {} and {}", proto.inputs.size(),
           proto.outputs.size());
    }
    size_t values = 0;
    for (const AttributeProto& attribute : proto.attributes) {
      const std::optional<BoundAttribute> bound = scope.bind(attribute);
      if (!bound) continue;
      ++values;
      add_constant(scope, proto.outputs[0], read_once(bound->proto.message, [&] {
                     return read_constant(attribute.name, bound->proto, tensors_);
                   }));
    }
    if (values != 1) fail(ErrorCode::InvalidGraph, "expected one attribute with the value, got {}", values);
  }

  void add_operator(Scope& scope, const NodeProto& proto, std::string name, int64_t opset) {
    Graph& graph = scope.target.graph();
    SmallVector<Edge*, 8> inputs;
    for (const std::string_view input : proto.inputs) inputs.push_back(scope.resolve(input));
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();

    Operation operation{std::string(proto.domain), std::string(proto.type), opset};
    std::vector<Subgraph> subgraphs;
    std::vector<Target> targets;
    Captures captures;
    for (const AttributeProto& attribute : proto.attributes) {
      const std::optional<BoundAttribute> bound = scope.bind(attribute);
      if (!bound) continue;
      if (bound->proto.graph) {
        if (subgraphs.size() == kMostSubgraphs)
          fail(ErrorCode::InvalidGraph, "expected at most {} subgraphs, got more", kMostSubgraphs);
        subgraphs.push_back({std::string(attribute.name), std::make_unique<Graph>()});
        read_subgraph(*bound, targets.emplace_back(*subgraphs.back().graph, scope.target, captures));
      } else {
        charge(attribute.name.size() + bound->proto.message.size());
        operation.attributes.emplace_back(attribute.name, read_attribute(bound->proto, tensors_));
      }
    }
    charge(targets.size() * captures.edges.size() * sizeof(Edge));
    for (Target& target : targets) target.add_capture_inputs();
    inputs.append(captures.edges.begin(), captures.edges.end());

    SmallVector<Edge*, 4> outputs;
    charge(proto.outputs.size() * sizeof(Edge));
    for (const std::string_view output : proto.outputs) {
      outputs.push_back(output.empty() ? nullptr : scope[output] = graph.add_edge(std::string(output)));
    }
    Node* node = graph.add_node(std::move(name), std::move(operation), inputs, outputs);
    node->subgraphs = std::move(subgraphs);
    node->capture_count = captures.edges.size();
  }

  void read_subgraph(const BoundAttribute& attribute, Target& target) {
    if (target.depth() > kMostNestedGraphs) {
      fail(ErrorCode::InvalidGraph, "graphs nest more than {} deep", kMostNestedGraphs);
    }
    Scope scope(*attribute.proto.graph, target, &attribute.scope, attribute.scope.call);
    charge(sizeof(Graph) + 2 * sizeof(Edge) + scope.proto.outputs.size() * sizeof(Use));
    add_initializers(scope);
    for (const PortProto& input : scope.proto.inputs) {
      charge(sizeof(Edge) + input.name.size() + input.type.size());
      // Nothing can override a subgraph's initializer; old files list them as inputs all the same.
      Edge*& edge = scope[input.name];
      if (edge != nullptr) continue;
      const Port port = read_port(input, "input");
      edge = target.graph().add_input(port.name, type_of(port.type));
    }
    add_nodes(scope);
    add_outputs(scope);
  }

  void inline_call(const FunctionCall& call, Scope& caller) {
    const GraphProto& body = call.function.body;
    for (const FunctionCall* outer = caller.call; outer != nullptr; outer = outer->caller.call) {
      if (&outer->function == &call.function) fail(ErrorCode::InvalidGraph, "the function {} calls itself", body.name);
    }
    if (++calls_ > kMostNestedCalls) fail(ErrorCode::InvalidGraph, "calls nest more than {} deep", kMostNestedCalls);
    const Names& inputs = call.node.inputs;
    const Names& outputs = call.node.outputs;
    if (inputs.size() > body.inputs.size() || outputs.size() > body.outputs.size()) {
      fail(ErrorCode::InvalidGraph, "the function has {} inputs and {} outputs, got {} and {}", body.inputs.size(),
           body.outputs.size(), inputs.size(), outputs.size());
    }
    charge(body.slots.size() * sizeof(Use));

    Scope scope(body, caller.target, nullptr, &call);
    for (size_t i = 0; i < inputs.size(); ++i) scope[body.inputs[i].name] = caller.resolve(inputs[i]);
    add_nodes(scope);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].empty()) continue;
      Edge* edge = caller[outputs[i]] = scope.resolve(body.outputs[i].name);
      // People know a result by the caller's name for it, unless it is one of the inputs.
      if (edge != nullptr && edge->producer() != nullptr && edge->producer()->name.starts_with(call.prefix)) {
        edge->name = outputs[i];
      }
    }
    --calls_;
  }

  // Outside functions, the file's size bounds the work.
  void charge(size_t bytes) {
    if (calls_ == 0 || (inlined_bytes_ += bytes) <= kMostInlinedBytes) return;
    fail(ErrorCode::InvalidGraph, "the model's functions expand to more than {} MiB", kMostInlinedBytes >> 20);
  }

  const ModelMetadata& metadata_;
  TensorReader& tensors_;
  const Overrides& overrides_;
  FunctionTable functions_;
  std::unordered_map<const char*, ConstantPtr> inlined_constants_;  // by their place in the file
  int calls_ = 0;
  size_t inlined_bytes_ = 0;
};

}  // namespace

void read_graph(const ModelProto& proto, TensorReader& tensors, const Overrides& overrides, Model& model) {
  const GraphProto graph = parse_graph(proto.graph);
  model.metadata.graph_name = graph.name;
  model.metadata.graph_description = graph.description;
  GraphReader(proto, tensors, overrides).read_main_graph(graph, model);
}

}  // namespace tenspeed::onnx
