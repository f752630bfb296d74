#include "quantize/raise_opset.h"

#include <algorithm>

#include "core/check.h"
#include "ops/infer_graph.h"
#include "passes/queries.h"
#include "quantize/graph_editing.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {
namespace {

/// An attribute that became an input.
struct Move {
  int64_t opset;
  std::string_view types;
  std::string_view attribute;
  size_t input;
};

constexpr Move kMoves[] = {
    {9, "Upsample", "scales", 1},
    {10, "Slice", "starts", 1},
    {10, "Slice", "ends", 2},
    {10, "Slice", "axes", 3},
    {10, "TopK", "k", 1},
    {11, "Clip", "min", 1},
    {11, "Clip", "max", 2},
    {11, "Pad", "pads", 1},
    {11, "Pad", "value", 2},
    {12, "Dropout", "ratio", 1},
    {13, "ReduceSum Squeeze Unsqueeze", "axes", 1},
    {13, "Split", "split", 1},
    {18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
     "axes", 1},
};

class NodeRaiser {
 public:
  NodeRaiser(Graph& graph, Node& node, int64_t opset)
      : graph_(graph), node_(node), op_(node.operation), from_(op_.opset), to_(opset) {}

  void raise() {
    if (!has_newer_form()) {
      fail(ErrorCode::NotImplemented, "{} cannot be raised from opset {} to {}; export the model with that opset",
           node_, from_, to_);
    }
    const bool flattens = passes_by(13, "Hardmax LogSoftmax Softmax") && !passes::is_over_last_axis(node_);
    op_.opset = to_;
    for (const Move& move : kMoves) {
      if (passes_by(move.opset, move.types) && op_.has(move.attribute)) set_input(move.input, take(move.attribute));
    }
    if (passes_by(9, "BatchNormalization")) erase("spatial");
    if (passes_by(11, "Resize Upsample")) raise_resize();
    if (passes_by(11, "Scatter")) op_.type = "ScatterElements";
    if (passes_by(16, "RoiAlign")) op_.set("coordinate_transformation_mode", "output_half_pixel");
    if (passes_by(18, "Split") && node_.input(1) == nullptr) op_.set("num_outputs", std::ssize(node_.outputs()));
    if (passes_by(20, "GridSample") && op_.get_string("mode", "nearest").starts_with("bi")) {
      op_.set("mode", std::string(op_.get_string("mode").substr(2)));
    }
    if (passes_by(20, "DFT")) {
      set_input(2, Tensor::scalar(op_.get_int("axis", 1)));
      erase("axis");
    }
    if (flattens) flatten_softmax();
  }

 private:
  /// Whether the node is of one of the types, and its meaning changes on the way.
  bool passes_by(int64_t opset, std::string_view types) const {
    return from_ < opset && opset <= to_ && is_listed(op_.type, types);
  }

  bool has_newer_form() const {
    constexpr int64_t kFirstWithNumpyBroadcasting = 7;
    if (from_ < kFirstWithNumpyBroadcasting || passes_by(9, "Scan") || passes_by(21, "GroupNormalization"))
      return false;
    if (passes_by(9, "BatchNormalization") && !op_.get_bool("spatial", true)) return false;
    if (passes_by(14, "BatchNormalization") && node_.outputs().size() > 1) return false;
    if (passes_by(10, "Dropout") && passes::is_used(node_.output(1))) return false;
    return !passes_by(13, "Resize") || op_.get_string("coordinate_transformation_mode", "") != "tf_half_pixel_for_nn";
  }

  void erase(std::string_view attribute) {
    std::erase_if(op_.attributes, [&](const auto& entry) { return entry.first == attribute; });
  }

  Tensor take(std::string_view attribute) {
    const Attribute value = *op_.find(attribute);
    erase(attribute);
    if (const auto* number = std::get_if<float>(&value)) return Tensor::scalar(*number);
    if (const auto* count = std::get_if<int64_t>(&value)) return Tensor::of<int64_t>({1}, {*count});
    if (const auto* floats = std::get_if<std::vector<float>>(&value)) return Tensor::of({std::ssize(*floats)}, *floats);
    const auto* ints = std::get_if<std::vector<int64_t>>(&value);
    require(ints != nullptr, "{}: attribute '{}' must hold numbers", node_, attribute);
    return Tensor::of({std::ssize(*ints)}, *ints);
  }

  void set_input(size_t index, Edge* edge) {
    while (node_.inputs().size() <= index) graph_.append_input(&node_, nullptr);
    graph_.set_input(&node_, index, edge);
  }

  void set_input(size_t index, const Tensor& tensor) {
    const std::string name = format("{}/input_{}", node_.name, index);
    Edge* edge = graph_.add_constant(name, tensor);
    if (is_listed(op_.type, "Clip Pad") && is_floating(tensor.dtype()) && !passes::is_float32(node_.input(0))) {
      edge = Inserter{graph_, &node_, to_}.cast(name, edge, node_.input(0)->type.dtype);
    }
    set_input(index, edge);
  }

  void raise_resize() {
    // The old operator rounded up along an axis that it shrank.
    const Edge* scales = node_.input(1);
    const bool shrinks = passes::is_float32_constant(scales) &&
                         std::ranges::any_of(scales->constant()->tensor().span<float>(), [](float s) { return s < 1; });
    op_.type = "Resize";
    op_.set("coordinate_transformation_mode", "asymmetric");
    op_.set("nearest_mode", shrinks ? "ceil" : "floor");
    set_input(2, node_.input(1));
    set_input(1, Tensor(DType::Float32, {0}));
  }

  /// The old operator worked on all axes from `axis` on.
  void flatten_softmax() {
    const Inserter before{graph_, &node_, to_};
    Edge* x = node_.input(0);
    Edge* rows = before.add(node_.name + "/rows", "Flatten", {x}, {{"axis", op_.get_int("axis", 1)}});
    Edge* result = before.add(node_.name + "/flat", op_.type, {rows});
    before.replace("Reshape", {result, before.add(node_.name + "/shape", "Shape", {x})});
  }

  Graph& graph_;
  Node& node_;
  Operation& op_;
  int64_t from_;
  int64_t to_;
};

}  // namespace

void raise_opset(Model& model, int64_t opset) try {
  if (opset_of(model) >= opset) return;
  for_each_node(*model.graph, [&](Graph& graph, Node& node) {
    if (node.operation.domain.empty() && node.operation.opset < opset) NodeRaiser(graph, node, opset).raise();
  });
  model.metadata.opsets[""] = opset;
  constexpr int64_t kIrOfOpset13 = 7;
  constexpr int64_t kIrOfOpset21 = 10;
  model.metadata.ir_version = std::max(model.metadata.ir_version, opset > 13 ? kIrOfOpset21 : kIrOfOpset13);
  infer_types(*model.graph);
} catch (const Error&) {
  rethrow_at(model.origin);
}

}  // namespace tenspeed::quantize
