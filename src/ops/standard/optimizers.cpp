// One step of gradient descent. The inputs are the rate, the step's number, the parameters, their gradients and each
// kind of state in turn; the outputs are the new parameters and the new states.

#include <array>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kRate, kStep, kFirstParameter };

size_t state_kinds(const Operation& op) { return op.type == "Adam" ? 2 : 1; }

/// The input that an output is the new value of. The gradients have no output.
size_t source_of(size_t output, size_t parameters) {
  return kFirstParameter + output + (output < parameters ? 0 : parameters);
}

void optimizer_types(Inference& node) {
  for (size_t i = 0; i < node.output_count(); ++i) node.set_dtype(i, node.dtype(kFirstParameter));
}

void optimizer_shapes(Inference& node) {
  expect_dtype(node, kRate, "R", {DType::Float32, DType::Float64});
  expect_dtype(node, kStep, "T", {DType::Int64});
  for (const size_t i : {kRate, kStep}) expect_one_element(node, i, "R and T");
  expect_dtype(node, kFirstParameter, "X", {DType::Float32, DType::Float64});
  require_same_dtype(node, kFirstParameter);
  const size_t kinds = state_kinds(node.op);
  const size_t parameters = node.output_count() / (1 + kinds);
  require(node.output_count() % (1 + kinds) == 0 && node.input_count() == kFirstParameter + parameters * (2 + kinds),
          "each parameter needs {} inputs and {} outputs, got {} and {} in all", 2 + kinds, 1 + kinds,
          node.input_count() - kFirstParameter, node.output_count());
  for (size_t i = kFirstParameter; i < node.input_count(); ++i) {
    require(node.has_input(i), "input {} is missing", i);
    expect_dims(node, i, "a gradient or state", node.dims(kFirstParameter + (i - kFirstParameter) % parameters));
  }
  for (size_t i = 0; i < node.output_count(); ++i) node.set_dims(i, node.dims(source_of(i, parameters)));
}

/// An element of a parameter, and then its states.
using Element = std::array<double, 3>;

/// Calls `update(element, gradient)` for each element. The gradient includes the weight decay.
template <class Update>
void descend(Call& call, Update update) {
  const size_t kinds = 1 + state_kinds(call.op);
  const size_t parameters = call.output_count() / kinds;
  const double decay = call.op.get_float("norm_coefficient", 0);
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    for (size_t parameter = 0; parameter < parameters; ++parameter) {
      const std::span<const T> gradient = call.input(kFirstParameter + parameters + parameter).span<T>();
      for (size_t i = 0; i < gradient.size(); ++i) {
        Element element{};
        for (size_t kind = 0; kind < kinds; ++kind) {
          element[kind] = call.input(source_of(kind * parameters + parameter, parameters)).data<T>()[i];
        }
        update(element, gradient[i] + decay * element[0]);
        for (size_t kind = 0; kind < kinds; ++kind) {
          call.output(kind * parameters + parameter).data<T>()[i] = static_cast<T>(element[kind]);
        }
      }
    }
  });
}

void adagrad(Call& call) {
  const double slowing = 1 + double_at(call.input(kStep)) * call.op.get_float("decay_factor", 0);
  const double rate = double_at(call.input(kRate)) / slowing;
  const double epsilon = call.op.get_float("epsilon", 1e-6F);
  descend(call, [&](Element& element, double gradient) {
    element[1] += gradient * gradient;
    element[0] -= rate * gradient / (std::sqrt(element[1]) + epsilon);
  });
}

void momentum(Call& call) {
  const double rate = double_at(call.input(kRate));
  const double alpha = call.op.get_float("alpha");
  const double beta = int_at(call.input(kStep)) > 0 ? call.op.get_float("beta") : 1;
  const bool looks_ahead = choice_index(call.op, "mode", {"standard", "nesterov"}) == 1;
  descend(call, [&](Element& element, double gradient) {
    element[1] = alpha * element[1] + beta * gradient;
    element[0] -= rate * (looks_ahead ? gradient + alpha * element[1] : element[1]);
  });
}

void adam(Call& call) {
  const double alpha = call.op.get_float("alpha", 0.9F);
  const double beta = call.op.get_float("beta", 0.999F);
  const double epsilon = call.op.get_float("epsilon", 1e-6F);
  const double kept = 1.0 - call.op.get_float("norm_coefficient_post", 0);
  const double step = double_at(call.input(kStep));
  const double correction = step > 0 ? std::sqrt(1 - std::pow(beta, step)) / (1 - std::pow(alpha, step)) : 1;
  const double rate = double_at(call.input(kRate)) * correction;
  descend(call, [&](Element& element, double gradient) {
    element[1] = alpha * element[1] + (1 - alpha) * gradient;
    element[2] = beta * element[2] + (1 - beta) * gradient * gradient;
    element[0] = kept * (element[0] - rate * element[1] / (std::sqrt(element[2]) + epsilon));
  });
}

}  // namespace

void register_optimizers(OpRegistry& ops) {
  const auto add = [&](std::string_view name, std::string_view attributes, void (*compute)(Call&)) {
    ops.add(name, {.domain = "ai.onnx.preview.training",
                   .inputs = {5, Arity::kAny},
                   .outputs = {2, Arity::kAny},
                   .attributes = attributes,
                   .types = optimizer_types,
                   .shapes = optimizer_shapes,
                   .compute = compute});
  };
  add("Adagrad", "decay_factor epsilon norm_coefficient", adagrad);
  add("Adam", "alpha beta epsilon norm_coefficient norm_coefficient_post", adam);
  add("Momentum", "alpha beta mode norm_coefficient", momentum);
}

}  // namespace tenspeed
