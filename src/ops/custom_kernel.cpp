#include "ops/custom_kernel.h"

#include "ops/call.h"
#include "ops/inference.h"

namespace tenspeed {
namespace {

constexpr std::string_view kAttributeName = "__custom_kernel";

/// The kernel lives in the deleter of an empty tensor's owner, which no attribute from a file can imitate.
struct Holder {
  CustomKernel kernel;
  void operator()(const void* /*nothing*/) const {}
};

const CustomKernel* kernel_of(const Operation& operation) {
  const Tensor* tensor = std::get_if<Tensor>(operation.find(kAttributeName));
  const Holder* holder = tensor != nullptr ? std::get_deleter<Holder>(tensor->owner()) : nullptr;
  return holder != nullptr ? &holder->kernel : nullptr;
}

void custom_types(Inference& node) {
  const std::vector<DType>& types = kernel_of(node.op)->output_types;
  for (size_t i = 0; i < types.size(); ++i) node.set_dtype(i, types[i]);
}

// It may keep state, so it counts as random.
constexpr Schema kCustomSchema{.inputs = {0, Arity::kAny},
                               .outputs = {0, Arity::kAny},
                               .types = custom_types,
                               .compute = [](Call& call) { kernel_of(call.op)->compute(call); },
                               .random = true};

}  // namespace

void attach_custom_kernel(Operation& operation, CustomKernel kernel) {
  const std::shared_ptr<const void> owner(static_cast<const void*>(nullptr), Holder{std::move(kernel)});
  operation.attributes.clear();
  operation.set(kAttributeName, Tensor::borrow(DType::UInt8, {0}, nullptr, owner));
}

const Schema* custom_schema(const Operation& operation) {
  return kernel_of(operation) != nullptr ? &kCustomSchema : nullptr;
}

}  // namespace tenspeed
