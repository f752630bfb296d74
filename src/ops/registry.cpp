#include "ops/registry.h"

#include <unordered_map>

#include "ops/custom_kernel.h"

namespace tenspeed {
namespace {

class SchemaTable : public OpRegistry {
 public:
  SchemaTable() { register_all_operators(*this); }

  void add(std::string_view name, const Schema& schema) final { schemas_.emplace(name, schema); }

  const Schema* find(const Operation& operation) const {
    const Schema* newest = nullptr;
    for (auto [entry, end] = schemas_.equal_range(operation.type); entry != end; ++entry) {
      const Schema& schema = entry->second;
      if (schema.domain != operation.domain || schema.since > operation.opset) continue;
      if (newest == nullptr || schema.since > newest->since) newest = &schema;
    }
    return newest;
  }

 private:
  std::unordered_multimap<std::string_view, Schema> schemas_;
};

}  // namespace

const Schema* find_schema(const Operation& operation) {
  static const SchemaTable table;
  const Schema* custom = custom_schema(operation);
  return custom != nullptr ? custom : table.find(operation);
}

const Schema& schema_of(const Operation& operation) {
  if (const Schema* schema = find_schema(operation)) return *schema;
  fail(ErrorCode::NotImplemented, "operator {} of opset {} is not implemented", operation, operation.opset);
}

}  // namespace tenspeed
