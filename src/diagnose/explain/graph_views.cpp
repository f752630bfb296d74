#include "diagnose/explain/graph_views.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "core/format.h"
#include "diagnose/explain/step_kinds.h"
#include "ops/fused.h"
#include "ops/infer_graph.h"

namespace tenspeed::diagnose {
namespace {

using Kind = GraphView::Kind;
using ViewOperand = GraphView::Operand;

class UniqueNames {
 public:
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = format("{} #{}", wanted, ++repeats_[wanted] + 1);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> repeats_;
};

template <class Visit>
void for_each_graph(const Graph& graph, const Visit& visit) {
  visit(graph);
  for (const Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) for_each_graph(*subgraph.graph, visit);
  }
}

std::vector<std::string> attributes_of(const Operation& operation) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : operation.attributes) {
    constexpr size_t kMostLetters = 80;
    const auto text_of = [&]<class T>(const T& held) {
      if constexpr (std::is_same_v<T, std::string>) {
        return held.size() > kMostLetters ? format("{} bytes", held.size()) : held;
      } else if constexpr (requires { held.front(); }) {
        return held.size() > kMostTrackedElements ? format("{} items", held.size()) : format("[{}]", join(held, ","));
      } else {
        return format("{}", held);
      }
    };
    texts.push_back(format("{} = {}", name, std::visit(text_of, value)));
  }
  return texts;
}

int add(GraphView& view, GraphView::Node node) {
  view.nodes.push_back(std::move(node));
  return static_cast<int>(view.nodes.size() - 1);
}

int add_input(GraphView& view, const std::string& name, bool has_default, std::string type) {
  return add(view, {.kind = has_default ? Kind::Overridable : Kind::Input,
                    .name = name,
                    .op = has_default ? "Overridable weight" : "Input",
                    .outputs = {{name, std::move(type)}}});
}

void add_output(GraphView& view, const std::string& name, ViewOperand operand) {
  add(view, {.kind = Kind::Output, .name = name, .op = "Output", .inputs = {std::move(operand)}});
}

/// Calls `link(inner, outer)` for each input of a subgraph and the one of its node that fills it. Both lists end with
/// the captures, and a loop's carried values come before those.
template <class Inner, class Outer, class Link>
void link_inputs(const std::vector<Inner>& inner, const std::vector<Outer>& outer, const Link& link) {
  for (size_t back = 1; back <= std::min(inner.size(), outer.size()); ++back) {
    link(inner[inner.size() - back], outer[outer.size() - back]);
  }
}

class ModelViewer {
 public:
  GraphView view(const Model& model) {
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const Edge* input = model.graph->inputs()[i];
      makers_[input] = add_input(view_, model.inputs[i].name, model.defaults[i] != nullptr, operand(input).type);
    }
    add_nodes(*model.graph, "");
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      add_output(view_, model.outputs[i].name, operand(model.graph->outputs()[i]));
    }
    return std::move(view_);
  }

 private:
  ViewOperand operand(const Edge* edge) const {
    TypeInfo type{edge->type.dtype, edge->type.dims};
    for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
      if (!(*type.dims)[axis].is_constant()) (*type.dims)[axis] = Dim::unknown();
    }
    const auto maker = makers_.find(edge);
    return {edge->name, to_string(type), maker != makers_.end() ? maker->second : GraphView::kConstant};
  }

  void add_nodes(const Graph& graph, const std::string& scope) {
    for (const Node* node : graph.nodes()) {
      GraphView::Node shown{.name = node->name,
                            .op = to_string(node->operation),
                            .scope = scope,
                            .attributes = attributes_of(node->operation)};
      for (const Edge* input : node->inputs()) {
        if (input != nullptr) shown.inputs.push_back(operand(input));
      }
      for (const Subgraph& subgraph : node->subgraphs) {
        link_inputs(subgraph.graph->inputs(), node->inputs(), [&](const Edge* inner, const Edge* outer) {
          if (outer != nullptr) makers_[inner] = operand(outer).from;
        });
        add_nodes(*subgraph.graph, node->name);
        for (const Edge* result : subgraph.graph->outputs()) shown.inputs.push_back(operand(result));
      }
      for (const Edge* output : node->outputs()) {
        if (output == nullptr) continue;
        shown.outputs.push_back(operand(output));
        makers_[output] = static_cast<int>(view_.nodes.size());
      }
      add(view_, std::move(shown));
    }
  }

  GraphView view_;
  std::unordered_map<const Edge*, int> makers_;
};

class ProgramViewer {
 public:
  ProgramViewer(const LoadedModel& model, const SlotTypes& types, const GraphView& before)
      : model_(model), types_(types), sources_(positions_by_name(before)) {
    for (const Report::Node& node : model.report.nodes) reported_[node.name].push_back(&node);
  }

  ProgramView view() {
    const Program& program = model_.program;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const SlotId slot = program.inputs[i];
      makers_[{&program, slot}] =
          add_input(view_.graph, model_.inputs[i].name, !model_.defaults[i].is_none(), operand(program, slot).type);
    }
    add_steps(program, "");
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      add_output(view_.graph, model_.outputs[i].name, operand(program, program.outputs[i]));
    }
    return std::move(view_);
  }

 private:
  ViewOperand operand(const Program& program, SlotId slot) const {
    if (program.slots[slot].is_constant) return {.type = to_string(type_of(*program.slots[slot].constant))};
    const auto type = types_.find({&program, slot});
    const auto maker = makers_.find({&program, slot});
    return {.type = type != types_.end() ? type->second : "?",
            .from = maker != makers_.end() ? maker->second : GraphView::kConstant};
  }

  /// The report lists nodes in the order of their steps, so that of two with one name it has the earlier first.
  void add_report(const Step& step, GraphView::Node& node) {
    std::deque<const Report::Node*>& waiting = reported_[step.name];
    if (waiting.empty()) return;
    const Report::Node& reported = *waiting.front();
    waiting.pop_front();
    node.refusals.insert(node.refusals.end(), reported.refusals.begin(), reported.refusals.end());
    for (const std::string& name : reported.sources.empty() ? std::vector{reported.name} : reported.sources) {
      const int source = find_source(sources_, name);
      if (source >= 0 && std::ranges::find(node.sources, source) == node.sources.end()) node.sources.push_back(source);
    }
  }

  GraphView::Node node_for(const Step& step) {
    const bool is_fused = step.operation.domain == fused::kDomain;
    GraphView::Node node{.kind = is_transfer(step) ? Kind::Copy
                                 : is_fused        ? Kind::Fused
                                                   : Kind::Operator,
                         .name = names_.take(is_transfer(step) ? "copy of " + step.name : step.name),
                         .op = is_fused ? step.operation.type : to_string(step.operation),
                         .attributes = attributes_of(step.operation),
                         .provider = std::string(step.provider),
                         .kernel = std::string(step.kernel         ? step.kernel->name()
                                               : step.control_flow ? "control_flow"
                                                                   : "body")};
    if (is_fused && !step.kernel) {
      for (const Step& inner : step.fallback) add_report(inner, node);
    } else if (!is_transfer(step)) {
      add_report(step, node);
    }
    return node;
  }

  void add_steps(const Program& program, const std::string& scope) {
    for (const Step& step : program.steps) {
      GraphView::Node node = node_for(step);
      node.scope = scope;
      for (const SlotId slot : step.inputs) {
        if (slot != kNoSlot) node.inputs.push_back(operand(program, slot));
      }
      for (const Program& body : bodies_of(step)) {
        link_inputs(body.inputs, step.inputs, [&](SlotId inner, SlotId outer) {
          if (outer != kNoSlot) makers_[{&body, inner}] = operand(program, outer).from;
        });
        add_steps(body, node.name);
        for (const SlotId result : body.outputs) node.inputs.push_back(operand(body, result));
      }
      for (const SlotId slot : step.outputs) {
        node.outputs.push_back(operand(program, slot));
        makers_[{&program, slot}] = static_cast<int>(view_.graph.nodes.size());
      }
      view_.node_of[&step] = add(view_.graph, std::move(node));
    }
  }

  const LoadedModel& model_;
  const SlotTypes& types_;
  std::unordered_map<std::string_view, int> sources_;
  std::unordered_map<std::string_view, std::deque<const Report::Node*>> reported_;
  std::map<std::pair<const Program*, SlotId>, int> makers_;
  UniqueNames names_;
  ProgramView view_;
};

}  // namespace

void make_names_unique(Graph& graph) {
  UniqueNames names;
  for_each_graph(graph, [&](const Graph& each) {
    for (Node* node : each.nodes()) node->name = names.take(node->name);
  });
}

int64_t weight_bytes(const Model& model) {
  std::unordered_set<const Constant*> seen;
  int64_t bits = 0;
  const auto count = [&](const ConstantPtr& constant) {
    if (constant && seen.insert(constant.get()).second) bits += constant->size() * bit_width(constant->dtype());
  };
  std::ranges::for_each(model.defaults, count);
  for_each_graph(*model.graph, [&](const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (const Edge* input : node->inputs()) count(input != nullptr ? input->constant() : nullptr);
    }
  });
  return bits / 8;
}

GraphView view_of(Model& model, const Inputs& inputs) {
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const auto given = inputs.find(model.inputs[i].name);
    if (given != inputs.end()) model.graph->inputs()[i]->type = type_of(given->second);
  }
  infer_types(*model.graph);
  return ModelViewer().view(model);
}

ProgramView view_of(const LoadedModel& model, const SlotTypes& types, const GraphView& before) {
  return ProgramViewer(model, types, before).view();
}

std::unordered_map<std::string_view, int> positions_by_name(const GraphView& view) {
  std::unordered_map<std::string_view, int> positions;
  for (size_t i = 0; i < view.nodes.size(); ++i) {
    if (!view.nodes[i].is_port()) positions.emplace(view.nodes[i].name, static_cast<int>(i));
  }
  return positions;
}

int find_source(const std::unordered_map<std::string_view, int>& positions, std::string_view name) {
  // A rewrite names what it writes "ROOT/TYPE".
  for (size_t end = name.size(); end != std::string_view::npos; end = name.rfind('/')) {
    name = name.substr(0, end);
    if (const auto found = positions.find(name); found != positions.end()) return found->second;
  }
  return -1;
}

}  // namespace tenspeed::diagnose
