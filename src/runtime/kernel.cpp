#include "runtime/kernel.h"

#include "core/check.h"

namespace tenspeed {

void Kernel::evaluate(std::span<const Value* const> inputs, std::span<Value> /*outputs*/, Stream* /*stream*/) const {
  std::vector<std::string> given;
  for (const Value* input : inputs) given.push_back(input != nullptr ? to_string(*input) : "nothing");
  fail(ErrorCode::InvalidArgument, "expected numeric tensors, got {}", join(given, ", "));
}

}  // namespace tenspeed
