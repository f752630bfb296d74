#include "passes/rewrites.h"

namespace tenspeed::passes {

/// CastLike to a known type is Cast, which no longer keeps the second input from being fused away.
std::optional<Patch> resolve_cast_like(const Node& root) {
  if (!root.operation.is("CastLike") || root.output() == nullptr) return std::nullopt;
  const DType dtype = root.input(1)->type.dtype;
  if (dtype == DType::Undefined) return std::nullopt;
  Operation cast = root.operation;
  cast.type = "Cast";
  cast.set("to", static_cast<int64_t>(dtype));
  return Patch::replace({{cast, {root.input(0)}}});
}

}  // namespace tenspeed::passes
