#include "runtime/plain_kernel.h"

#include <algorithm>

#include "ops/evaluate.h"
#include "ops/support/prepared.h"

namespace tenspeed {
namespace {

class PlainKernel final : public Kernel {
 public:
  explicit PlainKernel(Operation operation)
      : operation_(with_prepared_slot(std::move(operation))), schema_(schema_of(operation_)) {}

  std::string_view name() const override {
    if (schema_.reads_shape_only) return "shape";
    return schema_.compute == nullptr ? "view" : "plain";
  }

  Launch prepare(Inputs inputs, Outputs outputs, int /*threads*/) const override {
    const auto placeholder = [](const Operand& operand) {
      return operand.present() ? Value(Tensor::borrow(operand.dtype, operand.shape, nullptr)) : Value();
    };
    std::vector<Value> values;
    values.reserve(inputs.size() + outputs.size());
    for (const Operand& input : inputs) values.push_back(placeholder(input));
    for (const Operand& output : outputs) values.push_back(placeholder(output));
    return {[this, values = std::move(values),
             given = std::vector<const Value*>(inputs.size())](const Frame& frame) mutable {
      for (size_t i = 0; i < values.size(); ++i) {
        if (values[i].is_none()) continue;
        Tensor& tensor = values[i].tensor();
        const bool is_input = i < given.size();
        const void* data = is_input ? frame.inputs[i] : frame.outputs[i - given.size()];
        if (tensor.raw() != data) tensor = Tensor::borrow(tensor.dtype(), tensor.shape(), data);
        if (is_input) given[i] = &values[i];
      }
      compute_into(schema_, operation_, given, std::span(values).subspan(given.size()));
    }};
  }

  void evaluate(std::span<const Value* const> inputs, std::span<Value> outputs, Stream* /*stream*/) const override {
    std::ranges::move(tenspeed::evaluate(operation_, inputs, outputs.size()), outputs.begin());
  }

 private:
  Operation operation_;
  const Schema& schema_;
};

}  // namespace

KernelPtr make_plain_kernel(Operation operation) { return std::make_shared<PlainKernel>(std::move(operation)); }

}  // namespace tenspeed
