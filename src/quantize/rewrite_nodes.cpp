#include "quantize/rewrite_nodes.h"

#include "core/check.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {

Names rewrite_nodes(Model& model, const std::function<bool(const Inserter&)>& rewrite, const Job& job) {
  constexpr std::string_view kTask = "Quantising";
  std::vector<std::pair<Inserter, int64_t>> work;
  int64_t total = 0;
  for_each_node(*model.graph, [&](Graph& graph, Node& node) {
    for (const Edge* input : node.inputs()) {
      if (const std::optional<Weights> weights = weights_of(input)) total += weights->stored->size();
    }
    work.emplace_back(Inserter{graph, &node, opset_of(model)}, total);
  });
  job.progress(kTask, 0, total);
  Names changed;
  for (const auto& [inserter, done] : work) {
    const Node& node = *inserter.position;
    try {
      if (node.removed() || !rewrite(inserter)) continue;
    } catch (const Error&) {
      rethrow_at(format("{}: {}", model.origin, node));
    }
    changed.insert(node.name);
    if (done < total) job.progress(kTask, done, total);
  }
  job.progress(kTask, total, total);
  return changed;
}

void require_changes(const Model& model, const Names& changed) {
  require(!changed.empty(),
          "{}: expected a node that this method and its filters can convert, got none; the model may be in low "
          "precision already",
          model.origin);
}

}  // namespace tenspeed::quantize
