#include "runtime/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/address_sanitizer.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "ops/evaluate.h"
#include "ops/inference.h"

namespace tenspeed {
namespace {

// A larger tensor is computed in each run, even if it follows from shapes alone, so that plans stay small.
constexpr int64_t kMostKnownElements = 1024;

bool is_numeric_tensor(const Value& value) { return value.is_tensor() && value.dtype() != DType::String; }

class Scheduler {
 public:
  Scheduler(const Program& program, std::span<const Value> slots, const PlanOptions& options, PlanScratch& scratch,
            Plan& plan)
      : program_(program),
        slots_(slots),
        options_(options),
        plan_(plan),
        schedule_(scratch.schedule),
        tensor_of_(scratch.tensor_of_slot),
        seen_slots_(scratch.seen_slots) {
    schedule_.tensors.clear();
    schedule_.buffers.clear();
    schedule_.tasks.clear();
    for (const SlotId slot : seen_slots_) tensor_of_[slot] = kNone;
    seen_slots_.clear();
    tensor_of_.resize(std::max(tensor_of_.size(), program.slots.size()), kNone);
  }

  /// Returns false if it had to stop inside a fallback, which leaves the schedule useless.
  bool add_steps(size_t begin, size_t limit) {
    for (plan_.end = begin; plan_.end < limit; ++plan_.end) {
      if (!add_step(program_.steps[plan_.end])) break;
    }
    if (in_fallback_) return false;
    for (size_t position = begin; position < plan_.end; ++position) {
      const Step& step = program_.steps[position];
      for (const SlotId slot : step.outputs) {
        if (program_.slots[slot].last_use >= plan_.end && tensor_of_[slot] != kNone) add_result(step, slot);
      }
    }
    return true;
  }

 private:
  using Ids = SmallVector<TensorId, 6>;

  PlannedTensor& tensor(TensorId id) { return schedule_.tensors[id]; }
  Buffer& buffer_of(TensorId id) { return schedule_.buffers[tensor(id).buffer]; }

  TensorId add_tensor(PlannedTensor planned, const Value* known = nullptr) {
    planned.operand.known = known != nullptr ? &known->tensor() : nullptr;
    planned.known = known;
    schedule_.tensors.push_back(std::move(planned));
    return static_cast<TensorId>(schedule_.tensors.size() - 1);
  }

  TensorId add_with_buffer(Operand operand, Buffer buffer, const Value* known = nullptr) {
    buffer.bytes = block_size(element_count(operand.shape) * static_cast<int64_t>(size_of(operand.dtype)));
    schedule_.buffers.push_back(buffer);
    return add_tensor({std::move(operand), static_cast<BufferId>(schedule_.buffers.size() - 1)}, known);
  }

  static Operand dense_operand(const Tensor& value) {
    return {value.dtype(), value.shape(), dense_strides(value.shape())};
  }

  TensorId add_fixed(const Value& value, MemoryId memory) {
    const Buffer buffer{.kind = Buffer::Kind::Fixed, .memory = memory, .address = value.tensor().raw()};
    return add_with_buffer(dense_operand(value.tensor()), buffer, memory == kHost ? &value : nullptr);
  }

  TensorId assign(SlotId slot, TensorId id) {
    seen_slots_.push_back(slot);
    return tensor_of_[slot] = id;
  }

  /// kNone if the slot holds something that a plan cannot.
  TensorId tensor_in(SlotId id) {
    if (tensor_of_[id] != kNone) return tensor_of_[id];
    const Slot& slot = program_.slots[id];
    const Value& value = slot.is_constant ? *slot.constant : slots_[id];
    if (!is_numeric_tensor(value)) return kNone;
    if (!slot.has_elements) return assign(id, add_tensor({dense_operand(value.tensor())}));
    if (slot.is_constant) return assign(id, add_fixed(value, slot.memory));
    const Buffer buffer{.kind = Buffer::Kind::Slot, .memory = slot.memory, .slot = id};
    const TensorId added = assign(id, add_with_buffer(dense_operand(value.tensor()), buffer));
    tensor(added).guard = static_cast<int32_t>(plan_.guards.size());
    plan_.guards.push_back({id, value.dtype(), value.tensor().shape()});
    if (slot.from_shapes && value.tensor().size() <= kMostTrackedElements) learn(added);
    return added;
  }

  /// Makes the tensor's elements known, if they are there already, by specialising the plan to them.
  bool learn(TensorId id) {
    PlannedTensor& planned = tensor(id);
    if (planned.known != nullptr) return true;
    if (planned.guard == kNone || buffer_of(id).memory != kHost) return false;
    Plan::Guard& guard = plan_.guards[planned.guard];
    planned.known = &plan_.known.emplace_back(slots_[guard.slot].clone());
    planned.operand.known = guard.elements = &planned.known->tensor();
    return true;
  }

  bool add_step(const Step& step) {
    if (step.unplanned) return false;
    Ids inputs(step.inputs.size(), kNone);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (step.inputs[i] == kNoSlot) continue;
      inputs[i] = tensor_in(step.inputs[i]);
      if (inputs[i] == kNone) return false;
      if (step.schema != nullptr && step.schema->shape_inputs.contains(i) && !learn(inputs[i])) return false;
    }
    try {
      const Outcome outcome = step.schema != nullptr ? add_operator(step, inputs) : add_fused(step, inputs);
      if (outcome != Outcome::Declined) return outcome == Outcome::Added;
    } catch (...) {
      rethrow_at(to_string(step));
    }
    require(!step.fallback.empty(), "{}: its kernel declined these shapes", step);
    const bool was_in_fallback = std::exchange(in_fallback_, true);
    if (!std::ranges::all_of(step.fallback, [&](const Step& inner) { return add_step(inner); })) return false;
    in_fallback_ = was_in_fallback;
    return true;
  }

  enum class Outcome { Added, Declined, CannotBePlanned };

  /// Whether the step's fallback can be computed now, as a shape may depend on the result. Unlike the step, it has the
  /// elements of the constants that the kernel has taken in.
  bool is_settled(const Step& step, const Ids& inputs) {
    return !step.fallback.empty() && std::ranges::all_of(inputs, [&](TensorId id) {
      if (id == kNone || tensor(id).buffer == kNone) return true;
      return tensor(id).known != nullptr && tensor(id).operand.size() <= kMostKnownElements;
    });
  }

  Outcome add_fused(const Step& step, const Ids& inputs) {
    if (!step.kernel || is_settled(step, inputs)) return Outcome::Declined;
    outputs_.assign(step.outputs.size(), {});
    return add_kernel(step, inputs);
  }

  Outcome add_operator(const Step& step, const Ids& inputs) {
    const Schema& schema = *step.schema;
    input_types_.resize(inputs.size());
    rule_inputs_.assign(inputs.size(), {});
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == kNone) continue;
      const Operand& operand = tensor(inputs[i]).operand;
      input_types_[i].dtype = operand.dtype;
      input_types_[i].dims.emplace(operand.shape.begin(), operand.shape.end());
      rule_inputs_[i] = {&input_types_[i], operand.known};
    }
    output_types_.resize(step.outputs.size());
    Inference facts(step.operation, rule_inputs_, output_types_);
    facts.apply(schema);

    outputs_.resize(step.outputs.size());
    bool all_small = true;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const TypeInfo& type = facts.output(i);
      std::optional<Shape> shape = type.dims ? to_shape(*type.dims) : std::nullopt;
      if (!shape || type.dtype == DType::String || type.dtype == DType::Undefined) return Outcome::CannotBePlanned;
      all_small &= element_count(*shape) <= kMostKnownElements;
      outputs_[i] = {type.dtype, std::move(*shape)};
    }
    if (schema.reads_shape_only) return add_known(step, facts, {});
    if (all_small && step.memory == kHost && !schema.random) {
      const auto is_known = [&](TensorId id) { return id == kNone || tensor(id).known != nullptr; };
      if (std::ranges::all_of(inputs, is_known)) return add_known(step, facts, inputs);
      if (is_settled(step, inputs)) return Outcome::Declined;
    }
    if (schema.view != nullptr && add_views(step, facts, inputs[0])) return Outcome::Added;
    if (schema.view != nullptr && schema.compute == nullptr &&
        add_views(step, facts, in_layout(step, inputs[0], Layout::Dense))) {
      return Outcome::Added;
    }
    return add_kernel(step, inputs);
  }

  /// Cut from a larger block, since a plan has hundreds of these, and most hold a few numbers.
  Tensor small_tensor(DType dtype, const Shape& shape) {
    constexpr size_t kBlockBytes = 2048;
    constexpr int64_t kWidestElement = 16;
    const size_t bytes =
        block_size(round_up(element_count(shape) * static_cast<int64_t>(size_of(dtype)), kWidestElement));
    if (bytes > kBlockBytes / 4 || kAddressSanitizer) return {dtype, shape};
    if (!block_ || block_used_ + bytes > kBlockBytes) {
      block_ = allocate(kBlockBytes);
      block_used_ = 0;
    }
    block_used_ += bytes;
    return Tensor::borrow(dtype, shape, static_cast<std::byte*>(block_.get()) + block_used_ - bytes, block_);
  }

  Outcome add_known(const Step& step, const Inference& facts, const Ids& inputs) {
    SmallVector<const Value*, 6> values;
    for (const TensorId id : inputs) values.push_back(id == kNone ? nullptr : tensor(id).known);
    computed_.clear();
    for (const Operand& output : outputs_) computed_.emplace_back(small_tensor(output.dtype, output.shape));
    compute_into(*step.schema, facts, values, computed_);
    for (size_t i = 0; i < computed_.size(); ++i) {
      assign(step.outputs[i], add_fixed(plan_.known.emplace_back(std::move(computed_[i])), kHost));
    }
    return Outcome::Added;
  }

  bool add_views(const Step& step, const Inference& facts, TensorId source) {
    if (tensor(source).buffer == kNone) return false;
    const bool must_be_dense = options_.memories[step.memory].dense_only;
    SmallVector<int64_t, 4> offsets;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      // A broadcast view takes no memory, but one that could never be stored would keep its reader busy for ever.
      if (step.memory == kHost) require_memory(outputs_[i].size(), size_of(outputs_[i].dtype));
      View view{tensor(source).operand.strides, tensor(source).offset};
      if (outputs_[i].size() == 0) {
        view = {dense_strides(outputs_[i].shape), 0};
      } else if (!step.schema->view(facts, i, view) || (must_be_dense && !is_dense(outputs_[i].shape, view.strides))) {
        return false;
      }
      outputs_[i].strides = view.strides;
      offsets.push_back(view.offset);
    }
    buffer_of(source).has_views = true;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      define(step, i, add_tensor({outputs_[i], tensor(source).buffer, offsets[i]}));
    }
    return true;
  }

  Outcome add_kernel(const Step& step, const Ids& inputs) {
    const Kernel& kernel = *step.kernel;
    inputs_.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i] = inputs[i] == kNone ? Operand() : tensor(inputs[i]).operand;
    if (!kernel.accept(inputs_, outputs_)) return Outcome::Declined;

    const bool has_work =
        std::ranges::any_of(outputs_, [](const Operand& out) { return element_count(out.shape) > 0; });
    Task task{.step = &step, .kernel = &kernel, .memory = step.memory, .inputs = inputs};
    task.concat_axis = kernel.concat_axis(inputs_);
    const Layout output_layout = kernel.output_layout(inputs_);
    for (size_t i = 0; i < inputs.size() && has_work; ++i) {
      if (inputs[i] == kNone || tensor(inputs[i]).buffer == kNone) continue;
      task.inputs[i] = in_layout(step, inputs[i], kernel.input_layout(i, inputs_));
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Operand output = outputs_[i];
      output.strides = choose_strides(output_layout, output.shape, task.inputs);
      task.outputs.push_back(add_with_buffer(output, {.memory = program_.slots[step.outputs[i]].memory}));
      rely_on(task.outputs[i], output_layout);
    }
    if (has_work) schedule_.tasks.push_back(task);
    for (size_t i = 0; i < task.outputs.size(); ++i) define(step, i, task.outputs[i]);
    return Outcome::Added;
  }

  Strides choose_strides(Layout layout, const Shape& shape, const Ids& inputs) {
    if (layout == Layout::Any) return strides_like_largest_input(shape, inputs);
    if (layout == Layout::InnerDense) {
      Strides strides = strides_like_largest_input(shape, {inputs[0]});
      if (satisfies(layout, shape, strides)) return strides;
    }
    return packed_strides(layout, shape);
  }

  Strides strides_like_largest_input(const Shape& shape, const Ids& inputs) {
    const Operand* model = nullptr;
    int64_t most = 1;
    for (const TensorId id : inputs) {
      if (id == kNone || tensor(id).operand.rank() != shape.size()) continue;
      const Operand& input = tensor(id).operand;
      int64_t distinct = 1;
      for (size_t axis = 0; axis < shape.size(); ++axis) distinct *= input.strides[axis] == 0 ? 1 : input.shape[axis];
      if (distinct > most) model = &input;
      most = std::max(most, distinct);
    }
    return model != nullptr ? packed_strides_like(shape, model->shape, model->strides) : dense_strides(shape);
  }

  void define(const Step& step, size_t output, TensorId id) {
    assign(step.outputs[output], options_.free_layout ? id : in_layout(step, id, Layout::Dense));
  }

  void rely_on(TensorId id, Layout layout) { tensor(id).relied_on |= 1U << static_cast<int>(layout); }

  /// The tensor itself if it has that layout, else a copy that does.
  TensorId in_layout(const Step& step, TensorId id, Layout layout) {
    TensorId found = id;
    while (!satisfies(layout, tensor(found).operand.shape, tensor(found).operand.strides)) {
      if (tensor(found).converted == kNone) {
        const TensorId copy = add_copy(step, id, layout);
        tensor(found).converted = copy;
      }
      found = tensor(found).converted;
    }
    rely_on(found, layout);
    return found;
  }

  TensorId add_copy(const Step& step, TensorId source, Layout layout) {
    const MemoryId memory = buffer_of(source).memory;
    const Kernel* kernel = options_.memories[memory].copy.get();
    Operand operand = tensor(source).operand;
    operand.strides = packed_strides(layout, operand.shape);
    const TensorId copy = add_with_buffer(operand, {.memory = memory});
    if (operand.size() > 0) schedule_.tasks.push_back({&step, kernel, memory, {source}, {copy}});
    return copy;
  }

  void add_result(const Step& step, SlotId slot) {
    TensorId id = in_layout(step, tensor_of_[slot], Layout::Dense);
    const Value* known = tensor(id).known;
    if (known == nullptr) {
      const Buffer::Kind kind = buffer_of(id).kind;
      const bool is_ours = kind == Buffer::Kind::Arena || kind == Buffer::Kind::Result;
      if (!is_ours || !schedule_.fills_buffer(id)) id = add_copy(step, id, Layout::Dense);
      buffer_of(id).kind = Buffer::Kind::Result;
      buffer_of(id).slot = slot;
    }
    plan_.results.push_back({slot, tensor(id).operand.dtype, tensor(id).operand.shape, tensor(id).buffer, known});
  }

  const Program& program_;
  std::span<const Value> slots_;
  const PlanOptions& options_;
  Plan& plan_;

  Schedule& schedule_;
  std::vector<TensorId>& tensor_of_;
  std::vector<SlotId>& seen_slots_;
  std::shared_ptr<void> block_;
  size_t block_used_ = 0;
  bool in_fallback_ = false;

  // Scratch for the current step.
  std::vector<TypeInfo> input_types_;
  std::vector<TypeInfo> output_types_;
  std::vector<Inference::Input> rule_inputs_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<Value> computed_;
};

}  // namespace

void schedule_segment(const Program& program, size_t begin, std::span<const Value> slots, const PlanOptions& options,
                      PlanScratch& scratch, Plan& plan) {
  for (size_t limit = program.steps.size();;) {
    if (Scheduler(program, slots, options, scratch, plan).add_steps(begin, limit)) return;
    limit = plan.end;
    plan = {};
  }
}

}  // namespace tenspeed
