#include "runtime/control_flow.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/convert.h"
#include "ops/inference.h"
#include "ops/support/modified_attention.h"
#include "runtime/executor.h"
#include "runtime/scan_output.h"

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

class NestedPrograms : public ControlFlow {
 protected:
  /// The first `skipped` inputs of the node are left out of those that the methods get.
  explicit NestedPrograms(const Node& node, size_t skipped = 0)
      : own_inputs_(std::max(node.inputs().size() - node.capture_count, skipped) - skipped),
        captures_(node.capture_count) {}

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

  void start(Executor& body, Inputs inputs, size_t first_carried) const {
    body.state.assign(carried_ + scan_outputs_.size(), {});
    for (size_t i = 0; i < carried_; ++i) body.state[i] = required(inputs, first_carried + i);
  }

  void turn(Executor& body, Inputs inputs, int64_t index, size_t first_input, size_t first_output) const {
    for (size_t i = 0; i < carried_; ++i) body.set_input(first_input + i, std::move(body.state[i]));
    run_body(body, inputs);
    for (size_t i = 0; i < carried_; ++i) body.state[i] = body.output(first_output + i);
    for (size_t i = carried_; i < body.state.size(); ++i) {
      ScanOutput::append(body.state[i], index, body.output(first_output + i).tensor(), body.resources());
    }
  }

  void finish(Executor& body, int64_t turns, std::span<Value> outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value& value = body.state[i];
      outputs[i] = i < carried_ ? std::move(value) : scan_outputs_[i - carried_].stack(value, turns, body.resources());
    }
    body.state.clear();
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
    counter_shape_ = Shape(body.inputs()[0]->type.dims.value_or(Dims()).size(), 1);
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& body = executors[0];
    const Value* limit = own_inputs_ > 0 ? inputs[0] : nullptr;
    const int64_t turns = limit != nullptr ? int_at(single_element(*limit, DType::Int64, "the trip count"))
                                           : std::numeric_limits<int64_t>::max();
    static constexpr bool kTrue = true;
    const bool has_condition = own_inputs_ > 1 && inputs[1] != nullptr;
    Value condition = has_condition ? *inputs[1] : Tensor::borrow(DType::Bool, {}, &kTrue);
    start(body, inputs, 2);
    int64_t index = 0;
    // The body's condition counts even where the node has none, as in ONNX Runtime.
    for (; index < turns && is_true(condition); ++index) {
      Tensor counter = body.resources().borrow_tensor(DType::Int64, counter_shape_);
      *counter.data<int64_t>() = index;
      body.set_input(0, std::move(counter));
      body.set_input(1, std::move(condition));
      turn(body, inputs, index, 2, 1);
      condition = body.output(0);
      body.finish();
    }
    finish(body, index, outputs);
  }

 private:
  Shape counter_shape_;
};

class Scan : public Recurrence {
 public:
  Scan(const Node& node, const Compile& compile, bool is_batched = false) : Recurrence(node, is_batched ? 1 : 0) {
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
      scan_inputs_.push_back(
          {entry("scan_input_axes", i), entry(is_batched ? "directions" : "scan_input_directions", i) != 0});
    }
    for (size_t i = 0; carried_ + i < outputs; ++i) {
      scan_outputs_.emplace_back(body.outputs()[carried_ + i]->type, entry("scan_output_axes", i),
                                 entry("scan_output_directions", i) != 0);
    }
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    Executor& body = executors[0];
    int64_t turns = 0;
    for (size_t i = 0; i < scan_inputs_.size(); ++i) {
      const Tensor& input = required(inputs, carried_ + i).tensor();
      const size_t axis = resolve_axis(scan_inputs_[i].axis, input.rank());
      require(i == 0 || input.shape()[axis] == turns, "scan input {} must have {} slices like the first, got {}", i,
              turns, input);
      turns = input.shape()[axis];
    }
    start(body, inputs, 0);
    for (int64_t index = 0; index < turns; ++index) {
      for (size_t i = 0; i < scan_inputs_.size(); ++i) {
        const Tensor& input = inputs[carried_ + i]->tensor();
        const size_t axis = resolve_axis(scan_inputs_[i].axis, input.rank());
        const int64_t position = scan_inputs_[i].reversed ? turns - 1 - index : index;
        body.set_input(carried_ + i, slice_of(input, axis, position, body.resources()));
      }
      turn(body, inputs, index, 0, 0);
      body.finish();
    }
    finish(body, turns, outputs);
  }

 private:
  struct ScanInput {
    int64_t axis;
    bool reversed;
  };

  std::vector<ScanInput> scan_inputs_;
};

/// Opset 8: a Scan for each entry of a batch, after an optional input with their lengths. Short ones are padded.
class BatchedScan final : public Scan {
 public:
  BatchedScan(const Node& node, const Compile& compile) : Scan(node, compile, true) {}

  void run(std::span<Executor> executors, Inputs all_inputs, std::span<Value> outputs) const override {
    RunResources& resources = executors[0].resources();
    const Inputs inputs = all_inputs.subspan(1);
    const auto [batch, longest] = checked_sizes(inputs);
    const Tensor* lengths = all_inputs[0] != nullptr ? &all_inputs[0]->tensor() : nullptr;
    if (lengths != nullptr) {
      require(is_integer(lengths->dtype()) && lengths->size() == batch, "sequence_lens must be {} integers, got {}",
              batch, *lengths);
    }
    std::vector<Value> slices(own_inputs_);
    std::vector<const Value*> entry_inputs(inputs.begin(), inputs.end());
    std::vector<Value> entry_outputs(outputs.size());
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t length = lengths != nullptr ? int_at(*lengths, entry) : longest;
      require(length >= 1 && length <= longest, "a sequence length must be 1 to {}, got {}", longest, length);
      for (size_t i = 0; i < own_inputs_; ++i) {
        const Tensor slice = slice_of(inputs[i]->tensor(), 0, entry, resources);
        entry_inputs[i] = &(slices[i] = i < carried_ ? slice : with_length(slice, length));
      }
      Scan::run(executors, entry_inputs, entry_outputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& result = entry_outputs[i].tensor();
        ScanOutput::append(outputs[i], entry, i < carried_ ? result : with_length(result, longest), resources);
      }
    }
    for (Value& output : outputs) output = ScanOutput({}).stack(output, batch, resources);
  }

 private:
  /// The size of the batch, and the length of the scan inputs.
  std::pair<int64_t, int64_t> checked_sizes(Inputs inputs) const {
    const Tensor& first = required(inputs, carried_).tensor();
    require(first.rank() >= 2 && first.shape()[0] > 0, "a scan input must be [batch,length,...], got {}", first);
    for (size_t i = 0; i < own_inputs_; ++i) {
      const Shape& shape = required(inputs, i).tensor().shape();
      const size_t shared = i < carried_ ? 1 : 2;
      require(shape.size() >= shared && std::equal(shape.begin(), shape.begin() + shared, first.shape().begin()),
              "input {} must start with the first {} sizes of {}, got {}", i + 1, shared, first.shape(), shape);
    }
    return {first.shape()[0], first.shape()[1]};
  }

  /// Cut off, or padded with zeros, along axis 0.
  static Tensor with_length(const Tensor& rows, int64_t length) {
    Shape shape = rows.shape();
    shape[0] = length;
    Tensor result = Tensor::zeros(rows.dtype(), shape);
    copy_view({std::min(rows.size(), result.size())}, rows, {{1}}, result, {{1}});
    return result;
  }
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
      // Sequences of sequences could nest deeper with each turn of a Loop, until freeing them overflows the stack.
      for (size_t i = 0; i < outputs.size(); ++i) results[i].emplace_back(body.output(i).tensor());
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

class FlexAttention final : public NestedPrograms {
 public:
  FlexAttention(const Node& node, const Compile& compile) : NestedPrograms(node), operation_(node.operation) {
    for (const Subgraph& subgraph : node.subgraphs) {
      add_body(node, modifiers_.emplace_back(subgraph.attribute), 1, 1, compile);
    }
  }

  void run(std::span<Executor> executors, Inputs inputs, std::span<Value> outputs) const override {
    const auto modify = [&](std::string_view attribute, const Tensor& scores) {
      const auto found = std::ranges::find(modifiers_, attribute);
      if (found == modifiers_.end()) return scores;
      Executor& body = executors[found - modifiers_.begin()];
      body.set_input(0, scores);
      run_body(body, inputs);
      Tensor modified = body.output(0).tensor();
      body.finish();
      return modified;
    };
    outputs[0] = modified_attention(operation_, inputs[0]->tensor(), inputs[1]->tensor(), inputs[2]->tensor(), modify);
  }

 private:
  Operation operation_;
  std::vector<std::string> modifiers_;
};

}  // namespace

std::shared_ptr<const ControlFlow> make_control_flow(const Node& node, const Compile& compile) {
  if (node.operation.is("If")) return std::make_shared<If>(node, compile);
  if (node.operation.is("Loop")) return std::make_shared<Loop>(node, compile);
  if (node.operation.is("Scan") && node.operation.opset < 9) return std::make_shared<BatchedScan>(node, compile);
  if (node.operation.is("Scan")) return std::make_shared<Scan>(node, compile);
  if (node.operation.is("SequenceMap")) return std::make_shared<SequenceMap>(node, compile);
  if (node.operation.type == "FlexAttention") return std::make_shared<FlexAttention>(node, compile);
  fail(ErrorCode::InvalidGraph, "the operator takes no graph, but attribute '{}' is one", node.subgraphs[0].attribute);
}

}  // namespace tenspeed
