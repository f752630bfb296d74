// Operators that ONNX Runtime had before the standard did, and that mean the same.

#include "ops/registry.h"

namespace tenspeed {
namespace {

/// The standard operator as of the opset whose attributes and types it has.
const Schema& standard_schema(const Operation& op) {
  return schema_of({"", op.type, op.type == "GridSample" ? 16 : 21});
}

Schema like_standard(Arity inputs, std::string_view attributes, bool widen) {
  return {.domain = kContribDomain,
          .inputs = inputs,
          .attributes = attributes,
          .types =
              [](Inference& node) {
                if (const auto types = standard_schema(node.op).types) types(node);
              },
          .shapes = [](Inference& node) { standard_schema(node.op).shapes(node); },
          .compute = [](Call& call) { standard_schema(call.op).compute(call); },
          .widen = widen};
}

}  // namespace

void register_early_standard(OpRegistry& ops) {
  ops.add("QuantizeLinear", like_standard({2, 3}, "axis", false));
  ops.add("DequantizeLinear", like_standard({2, 3}, "axis", true));
  ops.add("GridSample", like_standard({2}, "align_corners mode padding_mode", true));
  ops.add("Trilu", like_standard({1, 2}, "upper", false));
}

}  // namespace tenspeed
