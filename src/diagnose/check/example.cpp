#include "diagnose/check/example.h"

#include <algorithm>

#include "core/float_mode.h"
#include "ops/schema.h"
#include "quantize/graph_editing.h"
#include "runtime/executor.h"
#include "session/load.h"

namespace tenspeed::diagnose {
namespace {

/// Without what concerns only the user's own file: its custom operators are attached already.
SessionOptions for_a_piece(SessionOptions options) {
  options.custom_operators.clear();
  options.log_severity = std::max(options.log_severity, 2);
  for (ProviderChoice& provider : options.providers) {
    std::erase_if(provider.options, [](const auto& option) {
      return option.first.starts_with("trt_profile_") || option.first.starts_with("trt_engine_cache_");
    });
  }
  return options;
}

void load_and_run(Example example, const SessionOptions& options, int runs, Attempt& result) {
  const LoadedModel loaded = load_model(std::move(example.model), for_a_piece(options));
  result.report = loaded.report;
  const FloatMode mode(loaded.flushes_denormals || FloatMode::flushes_denormals());
  RunResources resources(loaded.plan_options);
  Executor executor(loaded.program, resources);
  for (int run = 0; run < runs; ++run) {
    for (size_t i = 0; i < example.inputs.size(); ++i) executor.set_input(i, example.inputs[i]);
    executor.run();
    Values& outputs = result.runs.emplace_back();
    for (size_t i = 0; i < loaded.program.outputs.size(); ++i) outputs.push_back(executor.output(i).clone());
    executor.finish();
  }
}

}  // namespace

Example copy_example(const Example& example) { return {quantize::copy_model(example.model), example.inputs}; }

Values run_plain(Example example) {
  const SessionOptions plain{
      .level = OptimizationLevel::DisableAll, .threads = 1, .config = {{"tenspeed.plain_kernels", "1"}}};
  Attempt result;
  load_and_run(std::move(example), plain, 1, result);
  return std::move(result.runs[0]);
}

Attempt attempt(const Example& example, const SessionOptions& options) {
  Attempt result;
  try {
    load_and_run(copy_example(example), options, Attempt::kRuns, result);
  } catch (const std::exception& error) {
    result.failure = error.what();
  }
  return result;
}

Report probe(const SessionOptions& options) { return load_model(Model(), for_a_piece(options)).report; }

bool fix_seeds(Graph& graph) {
  int64_t count = 0;
  quantize::for_each_node(graph, [&](Graph& /*owner*/, Node& node) {
    Operation& op = node.operation;
    if (!op.domain.empty() || !schema_of(op).random || op.has("seed")) return;
    if (!op.is("Dropout")) {
      op.set("seed", static_cast<float>(++count));
    } else if (node.input(2) != nullptr) {
      op.set("seed", ++count);
    }
  });
  return count > 0;
}

void visit_nodes(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node* node : graph.nodes()) {
    visit(*node);
    for (const Subgraph& subgraph : node->subgraphs) visit_nodes(*subgraph.graph, visit);
  }
}

}  // namespace tenspeed::diagnose
