#include "quantize/node_filter.h"

#include "core/check.h"
#include "quantize/graph_editing.h"

namespace tenspeed::quantize {

bool NodeFilter::allows(const Node& node, std::string_view other_type, bool usual) const {
  if (excluded.contains(node.name) || (!only.empty() && !only.contains(node.name))) return false;
  return op_types.empty() ? usual : op_types.contains(node.operation.type) || op_types.contains(other_type);
}

Names node_names(const Model& model) {
  Names names;
  for_each_node(*model.graph, [&](Graph&, const Node& node) { names.insert(node.name); });
  return names;
}

void require_nodes(const Model& model, const Names& names, std::string_view option) {
  Names missing = names;
  for (const std::string& name : node_names(model)) missing.erase(name);
  require(missing.empty(), "{}: {} must name nodes of the model, got '{}'", model.origin, option,
          join(missing, "', '"));
}

bool is_listed(std::string_view word, std::string_view list) {
  for (size_t at = 0; (at = list.find(word, at)) != std::string_view::npos; ++at) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

}  // namespace tenspeed::quantize
