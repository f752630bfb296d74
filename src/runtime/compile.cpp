#include "runtime/compile.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/check.h"
#include "runtime/control_flow.h"
#include "runtime/definition.h"
#include "runtime/matrix_work.h"
#include "runtime/partition.h"
#include "runtime/plain_kernel.h"
#include "runtime/transfer.h"

namespace tenspeed {
namespace {

bool is_small(const Edge* edge) {
  const Dim size = edge != nullptr && edge->type.dims ? product(*edge->type.dims) : Dim::unknown();
  return edge == nullptr || (size.is_constant() && size.value() <= kMostTrackedElements);
}

void note_uses(const Step& step, size_t position, std::vector<Slot>& slots) {
  for (const auto* list : {&step.inputs, &step.outputs}) {
    for (const SlotId id : *list) {
      if (id != kNoSlot) slots[id].last_use = position;
    }
  }
  for (const Step& inner : step.fallback) note_uses(inner, position, slots);
}

}  // namespace

/// Builds one Program.
class ProgramBuilder {
 public:
  ProgramBuilder(Compiler& compiler, bool open_borders) : compiler_(compiler), open_borders_(open_borders) {}

  Program build(const Graph& graph, const std::vector<bool>& from_shapes) {
    Scope scope{program_.steps, true};
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Edge* input = graph.inputs()[i];
      if (i < from_shapes.size() && from_shapes[i]) scope.from_shapes.insert(input);
      program_.inputs.push_back(define(scope, input, kHost));
    }
    add_nodes(scope, graph);
    for (const Edge* output : graph.outputs()) {
      const bool stays = open_borders_ && !output->constant();
      program_.outputs.push_back(
          slot_in(scope, output, stays ? program_.slots[scope.slots.at(output).front()].memory : kHost));
    }
    for (size_t i = 0; i < program_.steps.size(); ++i) note_uses(program_.steps[i], i, program_.slots);
    for (const SlotId id : program_.outputs) {
      program_.slots[id].is_output = true;
      program_.slots[id].last_use = program_.steps.size();
    }
    return std::move(program_);
  }

 private:
  /// The graph itself, or the definition of one of its nodes.
  struct Scope {
    std::vector<Step>& steps;
    bool reported;
    /// An edge's first slot is where it is made; the others are copies.
    std::unordered_map<const Edge*, SmallVector<SlotId, 2>> slots = {};
    std::unordered_set<const Edge*> from_shapes = {};
  };

  SlotId add_slot(Slot slot) {
    program_.slots.push_back(std::move(slot));
    return static_cast<SlotId>(program_.slots.size() - 1);
  }

  SlotId define(Scope& scope, const Edge* edge, MemoryId memory) {
    const SlotId id = add_slot({.memory = memory, .from_shapes = scope.from_shapes.contains(edge)});
    if (edge != nullptr) scope.slots[edge].push_back(id);
    return id;
  }

  SlotId constant_slot(const ConstantPtr& constant, MemoryId memory, bool with_elements) {
    const auto [entry, is_new] = constant_slots_.try_emplace({constant.get(), memory, with_elements});
    if (!is_new) return entry->second;
    const std::shared_ptr<const Value> value =
        with_elements ? compiler_.elements_of(constant, memory)
                      : std::make_shared<const Value>(Tensor::borrow(constant->dtype(), constant->shape(), nullptr));
    return entry->second =
               add_slot({.memory = memory, .is_constant = true, .has_elements = with_elements, .constant = value});
  }

  /// Adds a step that gives `to` the value of `from`. At most one of them is on a device, unless both are on the same.
  void add_move(Scope& scope, const Edge& edge, SlotId from, SlotId to) {
    const MemoryId source = program_.slots[from].memory;
    const MemoryId target = program_.slots[to].memory;
    Step step{.name = edge.name, .inputs = {from}, .outputs = {to}, .memory = std::max(source, target)};
    step.provider = compiler_.memory_names_[step.memory];
    if (source == target) {
      step.operation = {.type = "Identity", .opset = 1};
      step.schema = &schema_of(step.operation);
      step.kernel = make_plain_kernel(step.operation);
    } else {
      step.operation.type = "Copy";
      step.kernel = source == kHost ? upload_kernel() : download_kernel();
      const std::vector<std::string_view>& names = compiler_.memory_names_;
      // A few sizes travel as a kernel's arguments.
      const bool is_immediate = source == kHost && program_.slots[from].from_shapes && is_small(&edge);
      if (scope.reported && !is_immediate)
        compiler_.report_.copies.push_back({edge.name, std::string(names[source]), std::string(names[target])});
    }
    step.index = scope.steps.size();
    scope.steps.push_back(std::move(step));
  }

  SlotId device_input(size_t input, MemoryId memory) {
    const auto [entry, is_new] = device_inputs_.try_emplace({input, memory});
    if (is_new) program_.device_inputs.push_back({input, entry->second = add_slot({.memory = memory})});
    return entry->second;
  }

  SlotId slot_in(Scope& scope, const Edge* edge, MemoryId memory) {
    if (edge->constant()) return constant_slot(edge->constant(), memory, true);
    for (const SlotId id : scope.slots.at(edge)) {
      if (program_.slots[id].memory != memory) continue;
      program_.slots[id].is_read = true;
      return id;
    }
    // The inputs have the first slots.
    const auto origin = static_cast<size_t>(scope.slots.at(edge).front());
    if (open_borders_ && origin < program_.inputs.size()) return device_input(origin, memory);
    const SlotId from = memory == kHost ? scope.slots.at(edge).front() : slot_in(scope, edge, kHost);
    const SlotId to = define(scope, edge, memory);
    add_move(scope, *edge, from, to);
    return to;
  }

  SlotId input_slot(Scope& scope, const Node& node, const Step& step, size_t index) {
    const Edge* edge = node.input(index);
    if (edge == nullptr) return kNoSlot;
    if (step.schema != nullptr && step.schema->shape_inputs.contains(index)) return slot_in(scope, edge, kHost);
    const bool is_read = step.kernel ? step.kernel->reads(index) : step.control_flow != nullptr;
    if (is_read && (step.schema == nullptr || !step.schema->reads_shape_only)) return slot_in(scope, edge, step.memory);
    return edge->constant() ? constant_slot(edge->constant(), kHost, false) : scope.slots.at(edge).front();
  }

  static bool follows_from_shapes(const Scope& scope, const Node& node) {
    const Schema* schema = find_schema(node.operation);
    if (schema != nullptr && schema->reads_shape_only) return true;
    if (!node.subgraphs.empty() || (schema != nullptr && schema->random)) return false;
    return std::ranges::all_of(node.inputs(), [&](const Edge* input) {
      return input == nullptr || input->constant() || scope.from_shapes.contains(input);
    });
  }

  void add_nodes(Scope& scope, const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    for (const Node* node : nodes) {
      if (follows_from_shapes(scope, *node)) scope.from_shapes.insert(node->outputs().begin(), node->outputs().end());
    }
    const auto host_reason = [&](const Node& node) -> std::string_view {
      if (!node.subgraphs.empty()) return "control flow stays on the host; its subgraphs are placed node by node";
      const Schema* schema = find_schema(node.operation);
      const bool reads_shape = schema != nullptr && schema->reads_shape_only;
      const bool is_arithmetic = follows_from_shapes(scope, node) && std::ranges::all_of(node.outputs(), is_small);
      return reads_shape || is_arithmetic ? "shape arithmetic stays on the host" : "";
    };
    const bool strict = compiler_.strict_ && scope.reported;
    const std::vector<Placement> placements = partition(nodes, compiler_.providers_, strict, host_reason);
    for (size_t i = 0; i < nodes.size(); ++i) {
      try {
        add_node(scope, *nodes[i], placements[i]);
      } catch (...) {
        rethrow_at(to_string(*nodes[i]));
      }
    }
  }

  void add_node(Scope& scope, const Node& node, const Placement& placement) {
    const bool is_inlined = node.body && !placement.kernel;
    if (scope.reported && !is_inlined) report(node, placement);
    Step step{.name = node.name,
              .operation = node.operation,
              .schema = node.body ? nullptr : &schema_of(node.operation),
              .memory = compiler_.memory_of_provider_[placement.provider],
              .kernel = placement.kernel,
              .provider = compiler_.providers_[placement.provider]->name(),
              .body_work = BodyWork::of(node)};
    if (!node.subgraphs.empty()) {
      step.control_flow = make_control_flow(node, [&](const Graph& body) { return compile_body(scope, node, body); });
    }
    step.unplanned = step.control_flow ||
                     (step.schema != nullptr && (step.schema->shapes == nullptr || step.schema->data_dependent));
    for (size_t i = 0; i < node.inputs().size(); ++i) step.inputs.push_back(input_slot(scope, node, step, i));
    for (const Edge* output : node.outputs()) step.outputs.push_back(define(scope, output, step.memory));
    if (is_inlined || (step.kernel && step.kernel->may_decline())) {
      add_fallback(scope, node, step, scope.reported && is_inlined);
    }
    step.index = scope.steps.size();
    scope.steps.push_back(std::move(step));
  }

  Program compile_body(const Scope& scope, const Node& node, const Graph& body) {
    std::vector<bool> from_shapes(body.inputs().size());
    for (size_t back = 1; back <= node.capture_count; ++back) {
      from_shapes.at(from_shapes.size() - back) = scope.from_shapes.contains(node.input(node.inputs().size() - back));
    }
    return compiler_.compile(body, from_shapes);
  }

  void add_fallback(const Scope& outer, const Node& node, Step& step, bool reported) {
    const Definition definition = definition_of(node);
    Scope scope{step.fallback, reported};
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Edge* input = node.input(i);
      if (input == nullptr || input->constant()) continue;
      const Edge* inner = definition.inputs[i];
      scope.slots[inner] = outer.slots.at(input);
      if (outer.from_shapes.contains(input)) scope.from_shapes.insert(inner);
    }
    if (node.body) {
      add_nodes(scope, *definition.graph);
    } else {
      const Placement plain{compiler_.providers_.size() - 1, make_plain_kernel(node.operation)};
      add_node(scope, *definition.graph->nodes()[0], plain);
    }
    size_t position = 0;
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.output(i) == nullptr) continue;
      const Edge* result = definition.graph->outputs().at(position++);
      const bool is_there = !result->constant() && program_.slots[scope.slots.at(result).front()].memory == step.memory;
      add_move(scope, *result, slot_in(scope, result, is_there ? step.memory : kHost), step.outputs[i]);
    }
  }

  void report(const Node& node, const Placement& placement) {
    compiler_.report_.nodes.push_back(
        {.name = node.name,
         .op = node.body ? node.operation.type : to_string(node.operation),
         .provider = std::string(compiler_.providers_[placement.provider]->name()),
         .kernel = std::string(placement.kernel ? placement.kernel->name() : "control_flow"),
         .sources = node.sources,
         .refusals = placement.refusals});
  }

  Compiler& compiler_;
  bool open_borders_;
  Program program_;
  std::map<std::pair<size_t, MemoryId>, SlotId> device_inputs_;
  std::map<std::tuple<const Constant*, MemoryId, bool>, SlotId> constant_slots_;
};

Compiler::Compiler(std::vector<Provider*> providers, bool strict, Report& report)
    : providers_(std::move(providers)), strict_(strict), report_(report) {
  memories_.push_back({nullptr, providers_.back()->strided_copy()});
  memory_names_.emplace_back(providers_.back()->name());
  for (Provider* provider : providers_) {
    memory_of_provider_.push_back(provider->device() != nullptr ? static_cast<MemoryId>(memories_.size()) : kHost);
    if (provider->device() == nullptr) continue;
    const KernelPtr strided_copy = provider->strided_copy();
    memories_.push_back({provider->device(), strided_copy ? strided_copy : device_copy_kernel(), !strided_copy});
    memory_names_.emplace_back(provider->name());
  }
}

Program Compiler::compile(const Graph& graph, const std::vector<bool>& from_shapes) {
  return ProgramBuilder(*this, false).build(graph, from_shapes);
}

Program Compiler::compile_with_open_borders(const Graph& graph) { return ProgramBuilder(*this, true).build(graph, {}); }

std::shared_ptr<const Value> Compiler::elements_of(const ConstantPtr& constant, MemoryId memory) {
  std::shared_ptr<const Value>& value = constants_[{constant, memory}];
  if (value) return value;
  if (memory == kHost) return value = std::make_shared<const Value>(constant->tensor());
  Device& device = *memories_[memory].device;
  const std::shared_ptr<void> block = device.allocate(constant->byte_size());
  upload_streams_.resize(memories_.size());
  std::unique_ptr<Stream>& stream = upload_streams_[memory];
  if (!stream) stream = device.create_stream();
  stream->upload(block.get(), constant->bytes(), constant->byte_size());
  stream->synchronize();
  constant->done_reading();
  return value =
             std::make_shared<const Value>(Tensor::borrow(constant->dtype(), constant->shape(), block.get(), block));
}

}  // namespace tenspeed
