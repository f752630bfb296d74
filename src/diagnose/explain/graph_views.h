#pragma once

#include <map>
#include <unordered_map>

#include "diagnose/explain/explanation.h"
#include "diagnose/made_up_inputs.h"
#include "graph/model.h"
#include "session/load.h"

namespace tenspeed::diagnose {

/// Nodes are traced through the passes by name, so the second "add" becomes "add #2".
void make_names_unique(Graph& graph);

int64_t weight_bytes(const Model& model);

/// The graph as it is, with the shapes that follow from these inputs. It keeps them.
GraphView view_of(Model& model, const Inputs& inputs);

/// What slots held in a run, such as "float32 [1,3]".
using SlotTypes = std::map<std::pair<const Program*, SlotId>, std::string>;

struct ProgramView {
  GraphView graph;
  /// For each step of a program. Those of a fallback are not listed.
  std::unordered_map<const Step*, int> node_of;
};

/// The graph as it was compiled, with a node for each step. `before` is the view of the model.
ProgramView view_of(const LoadedModel& model, const SlotTypes& types, const GraphView& before);

/// The operators' positions. The names point into the view.
std::unordered_map<std::string_view, int> positions_by_name(const GraphView& view);

/// The position of the node of that name, or of the one that a rewrite has written it for; -1 if there is neither.
int find_source(const std::unordered_map<std::string_view, int>& positions, std::string_view name);

}  // namespace tenspeed::diagnose
