#include "formats/onnx/functions.h"

#include "core/check.h"
#include "formats/onnx/fields.h"
#include "ops/schema.h"

namespace tenspeed::onnx {

FunctionTable::FunctionTable(std::span<const std::string_view> messages) {
  for (const std::string_view message : messages) {
    const std::string_view domain = canonical_domain(find_bytes(message, function_field::kDomain));
    const std::string_view name = find_bytes(message, function_field::kName);
    const std::string_view overload = find_bytes(message, function_field::kOverload);
    if (domain.empty()) continue;
    if (!entries_.emplace(std::tuple(domain, name, overload), Entry{message}).second) {
      fail(ErrorCode::InvalidGraph, "the function {}.{} is defined twice", domain, name);
    }
  }
}

const FunctionProto* FunctionTable::find_to_inline(const NodeProto& node, int64_t opset) {
  const auto found = entries_.find({node.domain, node.type, node.overload});
  if (found == entries_.end()) return nullptr;
  if (find_schema({std::string(node.domain), std::string(node.type), opset}) != nullptr) return nullptr;
  Entry& entry = found->second;
  if (!entry.parsed) entry.parsed = parse_function(entry.message);
  return &*entry.parsed;
}

}  // namespace tenspeed::onnx
