#include "diagnose/index_range.h"

#include <algorithm>
#include <unordered_set>

#include "quantize/node_filter.h"

namespace tenspeed::diagnose {
namespace {

using quantize::is_listed;

std::optional<int64_t> size_along(const Edge* table, int64_t axis) {
  if (table == nullptr || !table->type.dims) return std::nullopt;
  const Dims& dims = *table->type.dims;
  const auto rank = static_cast<int64_t>(dims.size());
  if (axis < -rank || axis >= rank) return std::nullopt;
  const Dim& size = dims[(axis + rank) % rank];
  return size.is_constant() && size.value() > 0 ? std::optional(size.value()) : std::nullopt;
}

std::optional<int64_t> rows_of_lookup(const Use& use) {
  const Node& node = *use.node;
  const Operation& op = node.operation;
  if (op.is("Gather") && use.input == 1) return size_along(node.input(0), op.get_int("axis", 0));
  if (op.type == "GatherBlockQuantized" && use.input == 1)
    return size_along(node.input(0), op.get_int("gather_axis", 0));
  if (op.type == "EmbedLayerNormalization" && use.input < 2) return size_along(node.input(use.input == 0 ? 2 : 4), 0);
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> rows_indexed_by(const Edge& indices) {
  std::optional<int64_t> fewest;
  std::vector<const Edge*> pending = {&indices};
  std::unordered_set<const Edge*> seen = {nullptr};
  const auto follow = [&](const Edge* edge) {
    if (seen.insert(edge).second) pending.push_back(edge);
  };
  while (!pending.empty()) {
    const Edge* edge = pending.back();
    pending.pop_back();
    for (const Use& use : edge->uses()) {
      const Node& node = *use.node;
      const std::string& type = node.operation.type;
      const size_t from_end = node.inputs().size() - use.input;
      if (const std::optional<int64_t> rows = rows_of_lookup(use)) {
        fewest = std::min(*rows, fewest.value_or(*rows));
      } else if (from_end <= node.capture_count) {
        for (const Subgraph& subgraph : node.subgraphs) follow(subgraph.graph->inputs().rbegin()[from_end - 1]);
      } else if (use.input == 0 &&
                 is_listed(type, "Cast Expand Flatten Identity Reshape Slice Squeeze Transpose Unsqueeze")) {
        follow(node.output());
      } else if (!is_listed(type, "ArgMax Equal Greater Less Shape Size")) {
        return std::nullopt;
      }
    }
  }
  return fewest;
}

}  // namespace tenspeed::diagnose
