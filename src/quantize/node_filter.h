#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/model.h"

namespace tenspeed::quantize {

using Names = std::set<std::string, std::less<>>;

/// Which nodes a method may change.
struct NodeFilter {
  Names op_types = {};  ///< empty for the method's own choice
  Names only = {};      ///< empty for all
  Names excluded = {};

  /// `usual` says whether the method would choose this type of operator.
  bool allows(const Node& node, bool usual) const { return allows(node, node.operation.type, usual); }
  /// For a node that also goes by another type, as a Gemm goes by MatMul.
  bool allows(const Node& node, std::string_view other_type, bool usual) const;
};

/// In subgraphs too.
Names node_names(const Model& model);

/// Throws if the model has no node of one of these names. `option` is what the user calls the list.
void require_nodes(const Model& model, const Names& names, std::string_view option);

/// Whether `word` is among the words of `list`, which are apart by one space.
bool is_listed(std::string_view word, std::string_view list);

}  // namespace tenspeed::quantize
