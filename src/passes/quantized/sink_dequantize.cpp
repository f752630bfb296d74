#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Before it, MaxPool takes no bytes.
constexpr int64_t kFirstOpsetOfByteMaxPool = 12;

bool only_picks_elements(const Node& node) {
  return is_one_of(node, {"DepthToSpace", "Flatten", "Gather", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze",
                          "Transpose", "Unsqueeze"});
}

/// These too give elements of their input, in any rising scale, but for a window that is all padding.
bool picks_by_window(const Node& node) {
  const Operation& op = node.operation;
  if (op.is("MaxPool")) return op.opset >= kFirstOpsetOfByteMaxPool && node.outputs().size() == 1;
  return op.is("Resize") && op.get_string("mode", "nearest") == "nearest" &&
         op.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

bool is_only_quantized_as(const Edge* edge, const Quantization& quantization) {
  return is_used(edge) && std::ranges::all_of(edge->uses(), [&](const Use& use) {
           const std::optional<Conversion> quantizer = as_quantizer(*use.node);
           return quantizer && quantizer->quantization == quantization;
         });
}

}  // namespace

/// What only moves elements moves the bytes instead.
std::optional<Patch> sink_dequantize(const Node& root) {
  const std::optional<Conversion> source = dequantizer_of(root.input(0));
  if (!source) return std::nullopt;
  const bool reads_shape = is_one_of(root, {"Shape", "Size"});
  if (!reads_shape && !only_picks_elements(root) &&
      !(picks_by_window(root) && is_only_quantized_as(root.output(), source->quantization))) {
    return std::nullopt;
  }
  return Builder::patch(root.operation.opset, [&root, source, reads_shape](Builder& builder) {
    Builder::Edges inputs = root.inputs();
    inputs[0] = source->input();
    Builder::Edges outputs = builder.copy(root, root.operation, inputs);
    for (size_t i = 0; i < outputs.size() && !reads_shape; ++i) {
      if (is_used(root.output(i))) outputs[i] = source->applied_to(builder, outputs[i]);
    }
    return outputs;
  });
}

}  // namespace tenspeed::passes
