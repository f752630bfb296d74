#include "passes/near_miss.h"

#include "passes/queries.h"

namespace tenspeed::passes {
namespace {

thread_local NearMissWatch* current_watch = nullptr;

}  // namespace

NearMissWatch::NearMissWatch() { current_watch = this; }
NearMissWatch::~NearMissWatch() { current_watch = nullptr; }
NearMissWatch* NearMissWatch::current() { return current_watch; }

void NearMissWatch::add(const Nodes& nodes, std::string reason) {
  std::vector<std::string> names;
  for (const Node* node : nodes) {
    for (const std::string& name : node->sources.empty() ? std::vector{node->name} : node->sources) {
      if (!contains(names, name)) names.push_back(name);
    }
  }
  misses_.push_back({std::string(pass_), std::move(names), std::move(reason)});
}

std::string to_string(const SharedResult& shared) {
  for (const Use& use : shared.node.output()->uses()) {
    if (contains(shared.nodes, use.node)) continue;
    const bool is_output = use.node->operation.type.empty();
    return is_output ? format("the result of {} is also an output of the graph", shared.node)
                     : format("the result of {} is also read by {}", shared.node, *use.node);
  }
  return format("the result of {} is read twice", shared.node);
}

}  // namespace tenspeed::passes
