#pragma once

#include <span>
#include <vector>

#include "graph/model.h"

namespace tenspeed::quantize {

/// A part of a graph whose weights fit in memory.
struct Stage {
  std::vector<const Node*> nodes;
  std::vector<const Edge*> inputs;   ///< of the graph, or outputs of earlier stages
  std::vector<const Edge*> outputs;  ///< wanted, or inputs of later stages
};

/// The stages that compute the wanted edges, in order. A model that fits in memory has one.
std::vector<Stage> split_into_stages(const Graph& graph, std::span<const Edge* const> wanted);

/// Whatever a session does with its constants leaves those of `model` in their files.
Model model_of(const Stage& stage, const Model& model);

}  // namespace tenspeed::quantize
