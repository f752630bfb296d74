#include "diagnose/check/range_faults.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/convert.h"
#include "core/format.h"
#include "diagnose/check/cut.h"
#include "diagnose/check/distance.h"
#include "diagnose/check/taps.h"
#include "ops/evaluate.h"
#include "quantize/float16.h"

namespace tenspeed::diagnose {
namespace {

using quantize::kLargestFloat16;
using FaultPtr = std::shared_ptr<RangeFault>;

/// That result with float32 in place of float16, or none if the operator does not allow that.
Value in_float32(const Node& node, Seen inputs, size_t output) try {
  Values wide(inputs.size());
  std::vector<const Value*> given(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || !inputs[i]->is_tensor() || inputs[i]->dtype() != DType::Float16) continue;
    given[i] = &(wide[i] = convert(inputs[i]->tensor(), DType::Float32));
  }
  if (node.operation.is("Cast") || node.operation.is("CastLike")) return convert(given[0]->tensor(), DType::Float32);
  return evaluate(node.operation, given, node.outputs().size())[output].clone();
} catch (const Error&) {
  return {};
}

/// The magnitude that a float16 result with an infinity should have reached, if it is an overflow.
std::optional<double> overflow_in(const Node& node, Seen inputs, size_t output) {
  if (!node.subgraphs.empty()) return std::nullopt;
  const double largest = extremes_of(in_float32(node, inputs, output)).largest;
  // A mask of the lowest float16 is meant to overflow when a score or another mask is added.
  const auto is_mask = [](const Value* input) { return input && extremes_of(*input).largest == kLargestFloat16; };
  return largest > kLargestFloat16 && std::ranges::none_of(inputs, is_mask) ? std::optional(largest) : std::nullopt;
}

/// As of a quantised product's sums, which nobody would make float16.
bool casts_integers(const Node& node) { return node.operation.is("Cast") && is_integer(node.input(0)->type.dtype); }

/// Follows NaNs or infinities from the node that makes them to the edges that they reach.
struct Trail {
  bool Extremes::*is_held;
  std::unordered_map<const Edge*, FaultPtr> origins = {};

  FaultPtr origin_of(const Edge* edge) const { return origins.contains(edge) ? origins.at(edge) : nullptr; }

  std::optional<size_t> first_holder(Seen values) const {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != nullptr && extremes_of(*values[i]).*is_held) return i;
    }
    return std::nullopt;
  }

  /// Null if the node has made it, or has it from a weight or an input.
  FaultPtr inherited(const Node& node) const {
    std::vector<Edge*> sources = node.inputs();
    for (const Subgraph& subgraph : node.subgraphs) {
      sources.insert(sources.end(), subgraph.graph->outputs().begin(), subgraph.graph->outputs().end());
    }
    const auto found = std::ranges::find_if(sources, [&](const Edge* edge) { return origins.contains(edge); });
    return found != sources.end() ? origins.at(*found) : nullptr;
  }
};

class RangeWatcher {
 public:
  explicit RangeWatcher(const Model& model) : model_(model) {
    visit_nodes(*model.graph, [&](const Node& node) {
      for (const Subgraph& subgraph : node.subgraphs) {
        for (const Node* inner : subgraph.graph->nodes()) owners_[inner] = &node;
      }
    });
  }

  bool is_nested(const Node& node) const { return owners_.contains(&node); }

  void see(const Node& node, Seen inputs, Seen outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      const Extremes extremes = extremes_of(*outputs[i]);
      const DType dtype = outputs[i]->dtype();
      if (extremes.has_infinity && dtype == DType::Float16 && !faults_.overflow) {
        if (const std::optional<double> size = overflow_in(node, inputs, i)) {
          faults_.overflow = fault(node, inputs, format("overflows float16: it reaches {:.3g}", *size));
        }
      }
      if (extremes.largest > kLargestFloat16 && dtype == DType::Float32 && !faults_.beyond_float16 &&
          !casts_integers(node)) {
        faults_.beyond_float16 =
            fault(node, inputs, format("would overflow in float16: it reaches {:.3g}", extremes.largest));
      }
      if (extremes.has_infinity) follow(infinities_, node, inputs, node.output(i));
      if (extremes.has_nan) follow(nans_, node, inputs, node.output(i));
    }
  }

  RangeFaults finish(Values outputs) {
    if (const FaultPtr nan = reaching_an_output(nans_)) faults_.nan = nan;
    faults_.infinity = reaching_an_output(infinities_);
    faults_.outputs = std::move(outputs);
    return std::move(faults_);
  }

 private:
  FaultPtr fault(const Node& node, Seen inputs, std::string what) const {
    const std::string within = is_nested(node) ? owners_.at(&node)->name : "";
    return std::make_shared<RangeFault>(RangeFault{cut_out(model_, node, inputs), within, std::move(what)});
  }

  void follow(Trail& trail, const Node& node, Seen inputs, const Edge* output) {
    if (trail.origins.contains(output)) return;
    FaultPtr origin = trail.inherited(node);
    if (!origin) {
      const std::optional<size_t> holder = trail.first_holder(inputs);
      // It came into the subgraph from outside, where the If or Loop will inherit it.
      if (holder && is_nested(node) && !node.input(*holder)->constant()) return;
      origin = fault(node, inputs, describe_origin(trail, node, inputs));
    }
    trail.origins[output] = origin;
    if (&trail == &nans_ && !faults_.nan) faults_.nan = origin;
  }

  std::string describe_origin(const Trail& trail, const Node& node, Seen inputs) const {
    const std::string_view thing = &trail == &nans_ ? "a NaN" : "an infinity";
    if (const std::optional<size_t> holder = trail.first_holder(inputs)) {
      const Edge& edge = *node.input(*holder);
      return format("reads {} from {} '{}'", thing, edge.constant() ? "constant" : "input", edge.name);
    }
    const std::optional<size_t> infinite = infinities_.first_holder(inputs);
    if (!infinite) return format("makes {} from finite inputs", thing);
    const Edge* edge = node.input(*infinite);
    const FaultPtr maker = infinities_.origin_of(edge);
    if (!maker) return format("makes a NaN from an infinity in '{}'", edge->name);
    return format("makes a NaN from an infinity that comes from {}", *maker->alone.model.graph->nodes()[0]);
  }

  FaultPtr reaching_an_output(const Trail& trail) const {
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      if (FaultPtr origin = trail.origin_of(model_.graph->outputs()[i])) {
        origin->output = model_.outputs[i].name;
        return origin;
      }
    }
    return nullptr;
  }

  const Model& model_;
  std::unordered_map<const Node*, const Node*> owners_;
  Trail nans_{&Extremes::has_nan};
  Trail infinities_{&Extremes::has_infinity};
  RangeFaults faults_;
};

}  // namespace

RangeFaults find_range_faults(const Example& example, const Progress& progress) {
  RangeWatcher watcher(example.model);
  const int64_t total = std::ssize(example.model.graph->nodes());
  int64_t done = 0;
  const auto see = [&](const Node& node, Seen inputs, Seen outputs) {
    watcher.see(node, inputs, outputs);
    progress("Running the plain kernels", watcher.is_nested(node) ? done : ++done, total);
  };
  return watcher.finish(run_watched(example, {.after_node = see}));
}

}  // namespace tenspeed::diagnose
