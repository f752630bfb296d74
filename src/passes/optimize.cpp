#include "passes/optimize.h"

#include <algorithm>

#include "core/check.h"
#include "ops/infer_graph.h"
#include "passes/near_miss.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed {
namespace passes {
namespace {

struct Pass {
  std::string_view name;
  Rewrite rewrite;
  OptimizationLevel level = OptimizationLevel::Basic;  ///< where it is higher than its stage's
};

/// Passes that share a sweep over the graph. At each node, the first that has a patch wins.
struct Stage {
  OptimizationLevel level;
  std::vector<Pass> passes;
  /// Types each node again before looking at it, so that folding and inference feed each other.
  bool infers = false;
  bool backwards = false;
  /// The sweep is repeated while it changes something.
  int most_rounds = 1;
};

std::vector<Stage> pipeline(int64_t opset) {
  using enum OptimizationLevel;
  return {
      {.level = Basic,
       .passes = {{"remove_dead_node", remove_dead_node},
                  {"remove_redundant_node", remove_redundant_node},
                  {"inline_if", inline_if},
                  {"prune_captures", prune_captures},
                  {"fold_constants", fold_constants_but_weights},
                  {"fold_shapes", fold_shapes},
                  {"resolve_cast_like", resolve_cast_like},
                  {"unflatten_transpose", unflatten_transpose},
                  {"fold_reshape_target", fold_reshape_target},
                  {"merge_transposes", merge_transposes},
                  {"remove_expand", remove_expand},
                  {"merge_duplicates", merge_duplicates()},
                  // Here, so that the passes above tidy what these write.
                  {"widen_half", widen_half(opset), Extended},
                  {"expand_contrib", expand_contrib(opset), Extended},
                  {"expand_quantized", expand_quantized(opset), Extended},
                  {"expand_product", expand_product(opset), Extended},
                  {"unflatten_scores", unflatten_scores, Extended},
                  {"group_heads", group_heads, Extended},
                  {"expand_attention", expand_attention, Extended}},
       .infers = true,
       .most_rounds = 4},
      {.level = Extended,
       .passes = {{"fold_constants", fold_constants_but_weights},
                  {"fold_dequantize", fold_dequantized_scalar},
                  {"sink_dequantize", sink_dequantize},
                  {"tabulate", tabulate},
                  {"hoist_quantize", hoist_quantize},
                  {"use_integer_product", use_integer_product},
                  {"use_block_weights", use_block_weights},
                  {"fuse_integer_product", fuse_integer_product},
                  {"fuse_quantized_average", fuse_quantized_average}}},
      {.level = Extended,
       .passes = {{"fold_dequantize", fold_dequantize},
                  {"fold_constants", fold_constants_but_weights},
                  {"fold_conv_pad", fold_conv_pad},
                  {"fold_conv_affine", fold_conv_affine},
                  {"unflatten_gemm", unflatten_gemm},
                  {"fuse_gelu", fuse_gelu},
                  {"fuse_silu", fuse_silu},
                  {"fuse_hard_swish", fuse_hard_swish},
                  {"fuse_layer_norm", fuse_layer_norm},
                  {"fuse_log_softmax", fuse_log_softmax},
                  {"merge_masks", merge_masks},
                  {"fuse_attention", fuse_attention}}},
      // Only now, or an epilogue would take the first node of a larger pattern.
      {.level = Extended,
       .passes = {{"fuse_matmul", fuse_matmul},
                  {"hoist_activation", hoist_activation},
                  {"fuse_integer_epilogue", fuse_integer_epilogue},
                  {"fuse_epilogue", fuse_epilogue()}}},
      {.level = Extended, .passes = {{"fuse_expansion", fuse_expansion}}},
      {.level = Basic,
       .passes = {{"fold_constants", fold_constants}, {"merge_duplicates", merge_duplicates(), Extended}}},
      {.level = Extended, .passes = {{"fuse_elementwise", fuse_elementwise}}, .backwards = true},
  };
}

void require_known(const std::vector<std::string>& names, const std::vector<Stage>& stages) {
  std::vector<std::string_view> known;
  for (const Stage& stage : stages) {
    for (const Pass& pass : stage.passes) {
      if (!contains(known, pass.name)) known.push_back(pass.name);
    }
  }
  for (const std::string& name : names) {
    require(contains(known, name), "there is no pass '{}'; the passes are {}", name, join(known, ", "));
  }
}

std::optional<Patch> propose(const Pass& pass, const Node& node) {
  if (NearMissWatch* watch = NearMissWatch::current()) watch->begin_pass(pass.name);
  try {
    return pass.rewrite(node);
  } catch (const Error&) {
    return std::nullopt;  // The node is invalid. It may never run, and fails by name if it does.
  }
}

/// Visits each node once, those that patches add included, and counts the patches of each pass.
void sweep(Graph& graph, const Stage& stage, std::vector<int64_t>& counts) {
  const std::vector<Pass> passes = stage.passes;  // what a rewrite remembers holds for one graph
  std::vector<Node*> pending = graph.nodes();
  if (!stage.backwards) std::ranges::reverse(pending);
  const auto rewrite = [&](Node& node) {
    for (size_t i = 0; i < passes.size(); ++i) {
      const std::optional<Patch> patch = propose(passes[i], node);
      if (!patch) continue;
      const std::vector<Node*> added = patch->apply(graph, node);
      pending.insert(pending.end(), added.rbegin(), added.rend());
      ++counts[i];
      return true;
    }
    return false;
  };
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.removed()) continue;
    if (stage.infers) infer_types(node);
    if (rewrite(node)) continue;
    for (const Subgraph& subgraph : node.subgraphs) sweep(*subgraph.graph, stage, counts);
  }
  graph.release_unused_constants();
}

void record(std::vector<Report::Pass>& report, std::string_view name, int64_t rewrites) {
  auto entry = std::ranges::find(report, name, &Report::Pass::name);
  if (entry == report.end()) entry = report.insert(entry, {std::string(name)});
  entry->rewrites += rewrites;
}

void run(Graph& graph, const Stage& stage, const Logger& logger, std::vector<Report::Pass>& report) {
  for (int round = 0; round < stage.most_rounds; ++round) {
    std::vector<int64_t> counts(stage.passes.size());
    sweep(graph, stage, counts);
    std::vector<std::string_view> fired;
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      fired.push_back(stage.passes[i].name);
      record(report, fired.back(), counts[i]);
    }
    if (fired.empty()) return;
    logger.log(Severity::Verbose, "after {}:\n{}", join(fired, ", "), graph);
  }
}

}  // namespace
}  // namespace passes

std::vector<Report::Pass> optimize(Model& model, const OptimizeOptions& options) {
  constexpr int64_t kUsualOpset = 17;
  const auto standard = model.metadata.opsets.find("");
  std::vector<passes::Stage> stages =
      passes::pipeline(standard != model.metadata.opsets.end() ? standard->second : kUsualOpset);
  passes::require_known(options.disabled_passes, stages);
  std::vector<Report::Pass> report;
  for (passes::Stage& stage : stages) {
    if (stage.level > options.level) continue;
    std::erase_if(stage.passes, [&](const passes::Pass& pass) {
      return pass.level > options.level || passes::contains(options.disabled_passes, pass.name) ||
             (pass.name == "widen_half" && !options.widens_half);
    });
    passes::run(*model.graph, stage, options.logger, report);
  }
  return report;
}

}  // namespace tenspeed
