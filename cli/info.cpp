#include <unordered_set>

#include "commands.h"
#include "core/format.h"
#include "formats/onnx.h"
#include "json_output.h"
#include "ops/infer_graph.h"
#include "table.h"
#include "tenspeed/session.h"

namespace tenspeed::cli {
namespace {

/// What a model holds, subgraphs included.
struct Census {
  std::map<std::string, int64_t> operators;
  int64_t nodes = 0;
  int64_t parameters = 0;
  size_t weight_bytes = 0;
};

Census take_census(const Model& model) {
  Census census;
  std::unordered_set<ConstantPtr> constants(model.defaults.begin(), model.defaults.end());
  for (std::vector<const Graph*> pending = {model.graph.get()}; !pending.empty();) {
    const Graph& graph = *pending.back();
    pending.pop_back();
    for (const Edge* output : graph.outputs()) constants.insert(output->constant());
    for (const Node* node : graph.nodes()) {
      ++census.nodes;
      ++census.operators[to_string(node->operation)];
      for (const Edge* input : node->inputs()) constants.insert(input ? input->constant() : nullptr);
      for (const Subgraph& subgraph : node->subgraphs) pending.push_back(subgraph.graph.get());
    }
  }
  constants.erase(nullptr);
  for (const ConstantPtr& constant : constants) {
    census.parameters += constant->size();
    census.weight_bytes += constant->byte_size();
  }
  return census;
}

struct Description {
  ModelMetadata metadata;
  std::vector<Port> inputs;
  std::vector<Port> overridable_initializers;
  std::vector<Port> outputs;
  Census census;
  std::vector<std::string> unknown_operators;
};

// Makes no session, so that it works on a model that cannot run.
Description describe(const std::string& path) {
  const Model model = read_onnx(path);
  Description description{.metadata = model.metadata,
                          .outputs = model.outputs,
                          .census = take_census(model),
                          .unknown_operators = unknown_operators(*model.graph)};
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    (model.defaults[i] ? description.overridable_initializers : description.inputs).push_back(model.inputs[i]);
  }
  return description;
}

std::string domain_name(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

std::string json_shape(const DeclaredType& type) {
  if (!type.shape) return "null";
  std::vector<std::string> dims;
  for (const DeclaredDim& dim : *type.shape) {
    dims.push_back(dim.size ? std::to_string(*dim.size) : dim.name.empty() ? "null" : json_string(dim.name));
  }
  return json_array(dims);
}

std::string json_ports(const std::vector<Port>& ports) {
  std::vector<std::string> items;
  for (const auto& [name, type] : ports) {
    const bool is_tensor = type.kind == DeclaredType::Kind::Tensor;
    items.push_back(json_object({{"name", json_string(name)},
                                 {"type", json_string(onnx_name(type))},
                                 {"dtype", is_tensor ? json_string(to_string(type.dtype)) : "null"},
                                 {"shape", json_shape(type)}}));
  }
  return json_array(items);
}

JsonFields json_fields(const Description& model) {
  const ModelMetadata& metadata = model.metadata;
  JsonFields opsets;
  for (const auto& [domain, version] : metadata.opsets)
    opsets.emplace_back(domain_name(domain), std::to_string(version));
  JsonFields custom;
  for (const auto& [key, value] : metadata.custom) custom.emplace_back(key, json_string(value));
  JsonFields operators;
  for (const auto& [name, count] : model.census.operators) operators.emplace_back(name, std::to_string(count));
  std::vector<std::string> unknown;
  for (const std::string& name : model.unknown_operators) unknown.push_back(json_string(name));
  return {{"graph_name", json_string(metadata.graph_name)},
          {"producer_name", json_string(metadata.producer_name)},
          {"producer_version", json_string(metadata.producer_version)},
          {"description", json_string(metadata.description)},
          {"ir_version", std::to_string(metadata.ir_version)},
          {"opsets", json_object(opsets)},
          {"metadata", json_object(custom)},
          {"inputs", json_ports(model.inputs)},
          {"overridable_initializers", json_ports(model.overridable_initializers)},
          {"outputs", json_ports(model.outputs)},
          {"nodes", std::to_string(model.census.nodes)},
          {"parameters", std::to_string(model.census.parameters)},
          {"weight_bytes", std::to_string(model.census.weight_bytes)},
          {"operators", json_object(operators)},
          {"unknown_operators", json_array(unknown)}};
}

std::string port_table(const std::string& title, const std::vector<Port>& ports) {
  Table table("ll", {title, "Type"});
  for (const Port& port : ports) table.add({port.name, to_string(port.type)});
  return table.text();
}

std::string model_tables(const std::string& path, const Description& model) {
  const ModelMetadata& metadata = model.metadata;
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : metadata.opsets) opsets.push_back(format("{} {}", domain_name(domain), version));
  Table summary("ll", {"Model", path});
  summary.add({"Producer", format("{} {}", metadata.producer_name, metadata.producer_version)});
  summary.add({"IR version", std::to_string(metadata.ir_version)});
  summary.add({"Opsets", join(opsets, ", ")});
  summary.add({"Nodes", std::to_string(model.census.nodes)});
  const double megabytes = static_cast<double>(model.census.weight_bytes) / 1e6;
  summary.add({"Parameters", format("{} ({:.1f} MB)", model.census.parameters, megabytes)});

  Table custom("ll", {"Metadata", "Value"});
  for (const auto& [key, value] : metadata.custom) {
    custom.add({key, value.size() > 100 ? value.substr(0, 97) + "..." : value});
  }
  Table operators("lr", {"Operator", "Nodes"});
  for (const auto& [name, count] : model.census.operators) operators.add({name, std::to_string(count)});
  Table unknown("l", {"Unknown operator"});
  for (const std::string& name : model.unknown_operators) unknown.add({name});
  return summary.text() + custom.text() + port_table("Input", model.inputs) +
         port_table("Overridable initializer", model.overridable_initializers) + port_table("Output", model.outputs) +
         operators.text() + unknown.text();
}

std::string report_tables(const Report& report) {
  Table providers("ll", {"Provider", "State"});
  for (const Report::Provider& provider : report.providers) {
    providers.add({provider.name, provider.available ? "in use" : "passed over: " + provider.reason});
  }
  Table nodes("lllll", {"Node", "Operator", "Provider", "Kernel", "Refused by"});
  for (const Report::Node& node : report.nodes) {
    std::vector<std::string> refusals;
    for (const auto& [provider, reason] : node.refusals) refusals.push_back(format("{}: {}", provider, reason));
    nodes.add({node.name, node.op, node.provider, node.kernel, join(refusals, "; ")});
  }
  Table copies("lll", {"Copied value", "From", "To"});
  for (const Report::Copy& copy : report.copies) copies.add({copy.value, copy.from, copy.to});
  const auto with_reason = [](const std::string& fact, const std::string& reason) {
    return without_controls(reason.empty() ? fact : format("{} ({})", fact, reason));
  };
  return providers.text() + nodes.text() + copies.text() +
         format("Instruction set: {}; threads: {}; precision: {}; cache: {}\n", report.instruction_set, report.threads,
                with_reason(report.precision, report.precision_reason),
                with_reason(report.cache.status, report.cache.reason));
}

}  // namespace

Answer info(const Arguments& arguments) {
  const Description model = describe(arguments.model);
  JsonFields fields = json_fields(model);
  std::string text = model_tables(arguments.model, model);
  if (arguments.report) {
    const Session session(arguments.model, arguments.session);
    fields.emplace_back("report", to_json(session.report()));
    text += report_tables(session.report());
  }
  return {json_object(fields), text};
}

}  // namespace tenspeed::cli
