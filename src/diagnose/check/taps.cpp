#include "diagnose/check/taps.h"

#include <exception>

#include "ops/call.h"
#include "ops/custom_kernel.h"

namespace tenspeed::diagnose {
namespace {

/// Runs a copy of an example, with nodes added that call back.
class TappedRun {
 public:
  /// The place after a node, or at the start of a graph, in the copy.
  struct Place {
    Graph& graph;
    Node* next;
    const Graph& original_graph;
    const Node* original;  ///< null at the start
    const Node* copy;
  };

  explicit TappedRun(const Example& example) : original_(*example.model.graph), copy_(copy_example(example)) {}

  void add_tap(const Place& place, std::span<Edge* const> inputs, std::span<Edge* const> outputs,
               std::function<void(Call&)> compute) {
    CustomKernel kernel{.compute = [this, compute = std::move(compute)](Call& call) {
      try {
        compute(call);
      } catch (...) {
        thrown_ = std::current_exception();
        throw;
      }
    }};
    for (const Edge* output : outputs) kernel.output_types.push_back(output->type.dtype);
    Operation tap{"ai.tenspeed.check", "Tap", 1};
    attach_custom_kernel(tap, std::move(kernel));
    place.graph.add_node("tap", std::move(tap), inputs, outputs, place.next);
  }

  Values run(const std::function<void(const Place&)>& add_taps) try {
    visit(original_, *copy_.model.graph, add_taps);
    return run_plain(std::move(copy_));
  } catch (const Error&) {
    // The executor has made an Error of it.
    if (thrown_) std::rethrow_exception(thrown_);
    throw;
  }

 private:
  static void visit(const Graph& original, Graph& copy, const std::function<void(const Place&)>& add_taps) {
    const std::vector<Node*> originals = original.nodes();
    std::vector<Node*> copies = copy.nodes();
    copies.push_back(copy.sink());
    add_taps({copy, copies[0], original, nullptr, nullptr});
    for (size_t i = 0; i < originals.size(); ++i) {
      for (size_t j = 0; j < originals[i]->subgraphs.size(); ++j) {
        visit(*originals[i]->subgraphs[j].graph, *copies[i]->subgraphs[j].graph, add_taps);
      }
      add_taps({copy, copies[i + 1], original, originals[i], copies[i]});
    }
  }

  const Graph& original_;
  Example copy_;
  std::exception_ptr thrown_;
};

std::vector<const Value*> inputs_of(const Call& call) {
  std::vector<const Value*> values(call.input_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = call.has_input(i) ? &call.value(i) : nullptr;
  return values;
}

}  // namespace

Values run_watched(const Example& example, const Watcher& watcher) {
  TappedRun tapped(example);
  return tapped.run([&](const TappedRun::Place& place) {
    if (place.original == nullptr && watcher.before_graph) {
      tapped.add_tap(place, place.graph.inputs(), {}, [&watcher, &graph = place.original_graph](const Call& call) {
        watcher.before_graph(graph, inputs_of(call));
      });
    } else if (place.original != nullptr && watcher.after_node) {
      std::vector<Edge*> edges = place.copy->inputs();
      edges.insert(edges.end(), place.copy->outputs().begin(), place.copy->outputs().end());
      tapped.add_tap(place, edges, {}, [&watcher, &node = *place.original](const Call& call) {
        const std::vector<const Value*> values = inputs_of(call);
        watcher.after_node(node, Seen(values).first(node.inputs().size()), Seen(values).subspan(node.inputs().size()));
      });
    }
  });
}

Values run_altered(const Example& example, const std::function<bool(const Edge&)>& chosen,
                   const std::function<Value(const Edge&, const Value&)>& alter) {
  TappedRun tapped(example);
  return tapped.run([&](const TappedRun::Place& place) {
    const std::vector<Edge*>& originals = place.original ? place.original->outputs() : place.original_graph.inputs();
    const std::vector<Edge*>& copies = place.copy ? place.copy->outputs() : place.graph.inputs();
    for (size_t i = 0; i < originals.size(); ++i) {
      if (originals[i] == nullptr || !chosen(*originals[i])) continue;
      Edge* const altered = place.graph.add_edge(copies[i]->name);
      altered->type = copies[i]->type;
      place.graph.replace_uses(copies[i], altered);
      tapped.add_tap(place, {&copies[i], 1}, {&altered, 1},
                     [&alter, &edge = *originals[i]](Call& call) { call.set_output(0, alter(edge, call.value(0))); });
    }
  });
}

}  // namespace tenspeed::diagnose
