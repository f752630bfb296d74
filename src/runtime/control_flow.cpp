#include "runtime/control_flow.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/convert.h"
#include "ops/inference.h"
#include "runtime/executor.h"

namespace tenspeed {
namespace {

using Inputs = std::span<const Value* const>;
using Compile = std::function<Program(const Graph&)>;

const Tensor& single_element(const Value& value, DType dtype, std::string_view what) {
  require(value.is_tensor() && value.dtype() == dtype && value.tensor().size() == 1, "{} must be one {}, got {}", what,
          dtype, value);
  return value.tensor();
}

bool is_true(const Value& value) { return *single_element(value, DType::Bool, "the condition").data<bool>(); }

/// One slice of a tensor along an axis, which the slice lacks.
struct Slicing {
  Slicing(const Shape& whole, size_t axis) : shape(whole), strides(dense_strides(whole)), step(strides[axis]) {
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  View view(int64_t index) const { return {strides, index * step}; }

  Shape shape;
  Strides strides;
  int64_t step;
};

/// Collects a body's output over the turns, and stacks them.
class ScanOutput {
 public:
  explicit ScanOutput(const TypeInfo& type, int64_t axis = 0, bool reversed = false)
      : dtype_(type.dtype == DType::Undefined ? DType::Float32 : type.dtype), axis_(axis), reversed_(reversed) {
    for (const Dim& dim : type.dims.value_or(Dims())) shape_when_empty_.push_back(dim.is_constant() ? dim.value() : 0);
  }

  Tensor stack(const std::vector<Tensor>& turns) const {
    Shape shape = turns.empty() ? shape_when_empty_ : turns[0].shape();
    const auto rank = static_cast<int64_t>(shape.size()) + 1;
    const size_t axis = resolve_axis(turns.empty() ? std::clamp(axis_, -rank, rank - 1) : axis_, rank);
    shape.insert(shape.begin() + axis, std::ssize(turns));
    Tensor stacked(turns.empty() ? dtype_ : turns[0].dtype(), shape);
    const Slicing slices(shape, axis);
    const View dense{dense_strides(slices.shape)};
    for (int64_t i = 0; i < std::ssize(turns); ++i) {
      require(turns[i].shape() == slices.shape, "a scan output must keep its shape, but was {} and then {}",
              slices.shape, turns[i].shape());
      copy_view(slices.shape, turns[i], dense, stacked, slices.view(reversed_ ? shape[axis] - 1 - i : i));
    }
    return stacked;
  }

 private:
  DType dtype_;
  Shape shape_when_empty_;
  int64_t axis_;
  bool reversed_;
};

class NestedPrograms : public ControlFlow {
 protected:
  explicit NestedPrograms(const Node& node)
      : own_inputs_(node.inputs().size() - node.capture_count), captures_(node.capture_count) {}

  /// `outputs` is the least number, since a node may omit its last outputs.
  const Graph& add_body(const Node& node, std::string_view attribute, size_t inputs, size_t outputs,
                        const Compile& compile) {
    const Graph& body = node.subgraph(attribute);
    if (body.inputs().size() != inputs + captures_ || body.outputs().size() < outputs) {
      fail(ErrorCode::InvalidGraph, "'{}' must have {} inputs and {} outputs, got {} and {}", attribute, inputs,
           outputs, body.inputs().size() - captures_, body.outputs().size());
    }
    bodies.push_back(compile(body));
    return body;
  }

  static const Value& required(Inputs inputs, size_t i) {
    require(inputs[i] != nullptr, "input {} cannot be omitted", i);
    return *inputs[i];
  }

  void run_body(Executor& body, Inputs inputs) const {
    for (size_t i = 0; i < captures_; ++i) body.set_input(body.input_count() - captures_ + i, *inputs[own_inputs_ + i]);
    body.run();
  }

  size_t own_inputs_;
  size_t captures_;
};

class If final : public NestedPrograms {
 public:
  If(const Node& node, const Compile& compile) : NestedPrograms(node) {
    for (const auto* branch : {"then_branch", "else_branch"}) add_body(node, branch, 0, node.outputs().size(), compile);
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& branch = executors[is_true(*inputs[0]) ? 0 : 1];
    run_body(branch, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = branch.output(i);
    branch.finish();
  }
};

/// What Loop and Scan share: values that are carried from turn to turn, then scan outputs.
class Recurrence : public NestedPrograms {
 protected:
  using NestedPrograms::NestedPrograms;

  struct State {
    std::vector<Value> carried;
    std::vector<std::vector<Tensor>> scanned;
  };

  State start(Inputs inputs, size_t first_carried) const {
    State state{.scanned = std::vector<std::vector<Tensor>>(scan_outputs_.size())};
    for (size_t i = 0; i < carried_; ++i) state.carried.push_back(required(inputs, first_carried + i));
    return state;
  }

  void turn(Executor& body, Inputs inputs, State& state, size_t first_input, size_t first_output) const {
    for (size_t i = 0; i < carried_; ++i) body.set_input(first_input + i, std::move(state.carried[i]));
    run_body(body, inputs);
    for (size_t i = 0; i < carried_; ++i) state.carried[i] = body.output(first_output + i);
    for (size_t i = 0; i < scan_outputs_.size(); ++i) {
      state.scanned[i].push_back(body.output(first_output + carried_ + i).tensor());
    }
  }

  void finish(State& state, std::span<Value> outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] =
          i < carried_ ? std::move(state.carried[i]) : scan_outputs_[i - carried_].stack(state.scanned[i - carried_]);
    }
  }

  size_t carried_ = 0;
  std::vector<ScanOutput> scan_outputs_;
};

class Loop final : public Recurrence {
 public:
  Loop(const Node& node, const Compile& compile) : Recurrence(node) {
    carried_ = own_inputs_ > 2 ? own_inputs_ - 2 : 0;
    const size_t outputs = std::max(carried_, node.outputs().size());
    const Graph& body = add_body(node, "body", 2 + carried_, 1 + outputs, compile);
    for (size_t i = carried_; i < outputs; ++i) scan_outputs_.emplace_back(body.outputs()[1 + i]->type);
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& body = executors[0];
    const Value* limit = own_inputs_ > 0 ? inputs[0] : nullptr;
    const int64_t turns = limit != nullptr ? int_at(single_element(*limit, DType::Int64, "the trip count"))
                                           : std::numeric_limits<int64_t>::max();
    static constexpr bool kTrue = true;
    const bool has_condition = own_inputs_ > 1 && inputs[1] != nullptr;
    Value condition = has_condition ? *inputs[1] : Tensor::borrow(DType::Bool, {}, &kTrue);
    State state = start(inputs, 2);
    // The body's condition counts even where the node has none, as in ONNX Runtime.
    for (int64_t index = 0; index < turns && is_true(condition); ++index) {
      const std::shared_ptr<void> counter = body.resources().borrow(kHost, sizeof index);
      *static_cast<int64_t*>(counter.get()) = index;
      body.set_input(0, Tensor::borrow(DType::Int64, {}, counter.get(), counter));
      body.set_input(1, std::move(condition));
      turn(body, inputs, state, 2, 1);
      condition = body.output(0);
      body.finish();
    }
    finish(state, outputs);
  }
};

class Scan final : public Recurrence {
 public:
  Scan(const Node& node, const Compile& compile) : Recurrence(node) {
    const Operation& op = node.operation;
    const auto entry = [&](std::string_view attribute, size_t i) {
      const std::span<const int64_t> values = op.get_ints(attribute);
      require(values.empty() || i < values.size(), "attribute '{}' is too short: it has {} entries", attribute,
              values.size());
      return values.empty() ? 0 : values[i];
    };
    const int64_t scanned = op.get_int("num_scan_inputs");
    require(scanned >= 1 && static_cast<size_t>(scanned) <= own_inputs_, "num_scan_inputs must be 1 to {}, got {}",
            own_inputs_, scanned);
    carried_ = own_inputs_ - scanned;
    const size_t outputs = std::max(carried_, node.outputs().size());
    const Graph& body = add_body(node, "body", own_inputs_, outputs, compile);
    for (int64_t i = 0; i < scanned; ++i) {
      scan_inputs_.push_back({entry("scan_input_axes", i), entry("scan_input_directions", i) != 0});
    }
    for (size_t i = 0; carried_ + i < outputs; ++i) {
      scan_outputs_.emplace_back(body.outputs()[carried_ + i]->type, entry("scan_output_axes", i),
                                 entry("scan_output_directions", i) != 0);
    }
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& body = executors[0];
    std::vector<Slicing> slicings;
    int64_t turns = 0;
    for (size_t i = 0; i < scan_inputs_.size(); ++i) {
      const Tensor& input = required(inputs, carried_ + i).tensor();
      const size_t axis = resolve_axis(scan_inputs_[i].axis, input.rank());
      require(i == 0 || input.shape()[axis] == turns, "scan input {} must have {} slices like the first, got {}", i,
              turns, input);
      turns = input.shape()[axis];
      slicings.emplace_back(input.shape(), axis);
    }
    State state = start(inputs, 0);
    for (int64_t index = 0; index < turns; ++index) {
      for (size_t i = 0; i < slicings.size(); ++i) {
        const Tensor& input = inputs[carried_ + i]->tensor();
        Tensor slice(input.dtype(), slicings[i].shape);
        const View from = slicings[i].view(scan_inputs_[i].reversed ? turns - 1 - index : index);
        copy_view(slice.shape(), input, from, slice, {dense_strides(slice.shape())});
        body.set_input(carried_ + i, std::move(slice));
      }
      turn(body, inputs, state, 0, 0);
      body.finish();
    }
    finish(state, outputs);
  }

 private:
  struct ScanInput {
    int64_t axis;
    bool reversed;
  };

  std::vector<ScanInput> scan_inputs_;
};

class SequenceMap final : public NestedPrograms {
 public:
  SequenceMap(const Node& node, const Compile& compile) : NestedPrograms(node) {
    for (const Edge* output : add_body(node, "body", own_inputs_, node.outputs().size(), compile).outputs()) {
      dtypes_.push_back(output->type.dtype);
    }
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& body = executors[0];
    const size_t length = inputs[0]->items().size();
    std::vector<std::vector<Value>> results(outputs.size());
    for (size_t index = 0; index < length; ++index) {
      for (size_t i = 0; i < own_inputs_; ++i) {
        const Value& input = required(inputs, i);
        require(input.is_tensor() || input.items().size() == length, "input {} must have {} items, got {}", i, length,
                input);
        body.set_input(i, input.is_tensor() ? input : input.items()[index]);
      }
      run_body(body, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(body.output(i));
      body.finish();
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = length > 0 ? results[i][0].dtype() : dtypes_[i];
      outputs[i] = Value::sequence(dtype, std::move(results[i]));
    }
  }

 private:
  std::vector<DType> dtypes_;
};

}  // namespace

std::shared_ptr<const ControlFlow> make_control_flow(const Node& node, const Compile& compile) {
  if (node.operation.is("If")) return std::make_shared<If>(node, compile);
  if (node.operation.is("Loop")) return std::make_shared<Loop>(node, compile);
  if (node.operation.is("Scan")) return std::make_shared<Scan>(node, compile);
  if (node.operation.is("SequenceMap")) return std::make_shared<SequenceMap>(node, compile);
  fail(ErrorCode::InvalidGraph, "the operator takes no graph, but attribute '{}' is one", node.subgraphs[0].attribute);
}

}  // namespace tenspeed
