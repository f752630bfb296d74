#include "ops/evaluate.h"

#include <algorithm>

#include "core/convert.h"
#include "core/memory_limit.h"
#include "ops/call.h"
#include "ops/inference.h"

namespace tenspeed {
namespace {

/// The schema's rules applied to actual inputs.
class ActualFacts {
 public:
  ActualFacts(const Schema& schema, const Operation& operation, std::span<const Value* const> values,
              size_t output_count)
      : types_(values.size()), inputs_(values.size()), outputs_(output_count), facts_(operation, inputs_, outputs_) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == nullptr) continue;
      types_[i] = type_of(*values[i]);
      inputs_[i] = {&types_[i], &values[i]->tensor()};
    }
    facts_.apply(schema);
  }

  const Inference& get() const { return facts_; }

 private:
  std::vector<TypeInfo> types_;
  std::vector<Inference::Input> inputs_;
  std::vector<TypeInfo> outputs_;
  Inference facts_;
};

bool is_half(const Value* value) {
  return value != nullptr && value->is_tensor() &&
         (value->dtype() == DType::Float16 || value->dtype() == DType::BFloat16);
}

/// `facts` gives the types of the outputs where the kernel makes them itself.
void compute_widened(const Schema& schema, const Operation& operation, std::span<const Value* const> inputs,
                     std::span<Value> outputs, const Inference* facts) {
  std::vector<Value> widened(inputs.size());
  std::vector<const Value*> wide_inputs(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_half(inputs[i])) wide_inputs[i] = &(widened[i] = convert(inputs[i]->tensor(), DType::Float32));
  }
  std::vector<Value> wide_outputs(outputs.begin(), outputs.end());
  for (Value& output : wide_outputs) {
    if (is_half(&output)) output = Tensor(DType::Float32, output.tensor().shape());
  }
  Call call(operation, wide_inputs, wide_outputs);
  schema.compute(call);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (schema.data_dependent) {
      outputs[i] = convert(wide_outputs[i].tensor(), facts->output(i).dtype);
    } else if (is_half(&outputs[i])) {
      convert_into(wide_outputs[i].tensor(), outputs[i].tensor());
    }
  }
}

void run_kernel(const Schema& schema, const Operation& operation, std::span<const Value* const> inputs,
                std::span<Value> outputs, const Inference* facts) {
  if (schema.widen && (std::ranges::any_of(inputs, is_half) ||
                       std::ranges::any_of(outputs, [](const Value& output) { return is_half(&output); }))) {
    return compute_widened(schema, operation, inputs, outputs, facts);
  }
  Call call(operation, inputs, outputs);
  schema.compute(call);
}

/// The characters of strings are not in their tensor's block, so repeating a long one escapes the count of memory.
void require_memory_for_repeats(std::span<const Value* const> inputs, int64_t strings) {
  size_t longest = 0;
  int64_t most = 0;
  for (const Value* input : inputs) {
    if (input == nullptr || input->dtype() != DType::String) continue;
    most = std::max(most, input->tensor().size());
    for (const std::string& text : input->tensor().span<std::string>()) longest = std::max(longest, text.size());
  }
  if (strings > most) require_memory(strings - most, longest);
}

void copy_views(const Schema& schema, const Inference& facts, const Tensor& source, std::span<Value> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor& output = outputs[i].tensor();
    View view{dense_strides(source.shape())};
    if (output.size() == 0) continue;
    require(schema.view(facts, i, view), "output {} is not a view of the input", i);
    copy_view(output.shape(), source, view, output, {dense_strides(output.shape())});
  }
}

}  // namespace

void compute_into(const Schema& schema, const Inference& facts, std::span<const Value* const> inputs,
                  std::span<Value> outputs) {
  if (schema.reads_shape_only) {
    const Dims& contents = facts.output(0).contents.value();
    std::ranges::transform(contents, outputs[0].tensor().data<int64_t>(), &Dim::value);
  } else if (schema.compute == nullptr) {
    copy_views(schema, facts, inputs[0]->tensor(), outputs);
  } else {
    compute_into(schema, facts.op, inputs, outputs);
  }
}

void compute_into(const Schema& schema, const Operation& operation, std::span<const Value* const> inputs,
                  std::span<Value> outputs) {
  if (std::ranges::all_of(outputs, [](const Value& output) { return output.tensor().size() == 0; })) return;
  if (schema.compute != nullptr) return run_kernel(schema, operation, inputs, outputs, nullptr);
  copy_views(schema, ActualFacts(schema, operation, inputs, outputs.size()).get(), inputs[0]->tensor(), outputs);
}

std::vector<Value> evaluate(const Operation& operation, std::span<const Value* const> inputs, size_t output_count) {
  const Schema& schema = schema_of(operation);
  std::vector<Value> outputs(output_count);
  const auto is_not_a_tensor = [](const Value* input) { return input != nullptr && !input->is_tensor(); };
  // Identity has a shape rule, and passes sequences and optionals too.
  if (operation.is("Identity") && is_not_a_tensor(inputs[0])) return {*inputs[0]};
  if (schema.shapes == nullptr) {
    require(schema.compute != nullptr, "{} has no plain kernel", operation);
    Call call(operation, inputs, outputs);
    schema.compute(call);
    return outputs;
  }
  const ActualFacts facts(schema, operation, inputs, output_count);
  if (schema.data_dependent) {
    run_kernel(schema, operation, inputs, outputs, &facts.get());
    return outputs;
  }
  for (size_t i = 0; i < output_count; ++i) {
    const TypeInfo& type = facts.get().output(i);
    const std::optional<Shape> shape = type.dims ? to_shape(*type.dims) : std::nullopt;
    require(shape.has_value(), "the inputs do not determine the shape of output {}", i);
    if (type.dtype == DType::String) require_memory_for_repeats(inputs, element_count(*shape));
    outputs[i] = Tensor(type.dtype, *shape);
  }
  compute_into(schema, facts.get(), inputs, outputs);
  return outputs;
}

Tensor evaluate(const Operation& operation, std::initializer_list<Tensor> inputs) {
  const std::vector<Value> values(inputs.begin(), inputs.end());
  std::vector<const Value*> pointers;
  pointers.reserve(values.size());
  for (const Value& value : values) pointers.push_back(&value);
  return evaluate(operation, pointers, 1)[0].tensor();
}

}  // namespace tenspeed
