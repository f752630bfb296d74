#include "quantize/float16.h"

#include <cmath>
#include <map>
#include <unordered_set>

#include "core/check.h"
#include "core/convert.h"
#include "core/minifloat.h"
#include "ops/infer_graph.h"
#include "ops/schema.h"
#include "passes/queries.h"
#include "quantize/output_error.h"
#include "quantize/rewrite_nodes.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {
namespace {

// These take no float16, or name a result's type in a way of their own, or mean something else in it.
constexpr std::string_view kStandardTypesInFloat32 =
    "Bernoulli BitCast Celu DequantizeLinear DynamicQuantizeLinear EyeLike MelWeightMatrix Multinomial "
    "NonMaxSuppression QLinearConv QLinearMatMul QuantizeLinear RandomNormalLike RandomUniformLike Range Upsample";
constexpr std::string_view kContribTypesInFloat16 =
    "Attention BiasGelu EmbedLayerNormalization FastGelu FusedMatMul GatherBlockQuantized Gelu GroupQueryAttention "
    "MatMulNBits MultiHeadAttention QuickGelu RotaryEmbedding SkipLayerNormalization SkipSimplifiedLayerNormalization";

bool has_float16_form(const Node& node) {
  const Operation& op = node.operation;
  const auto is_no_tensor = [](const Edge* edge) { return edge != nullptr && edge->type.dtype == DType::Undefined; };
  if (std::ranges::any_of(node.inputs(), is_no_tensor) || std::ranges::any_of(node.outputs(), is_no_tensor))
    return false;
  if (op.domain == kContribDomain) return is_listed(op.type, kContribTypesInFloat16);
  return op.domain.empty() && node.subgraphs.empty() && !is_listed(op.type, kStandardTypesInFloat32);
}

/// Whether an attribute, and no input, makes its result float32.
bool chooses_float32(const Node& node) {
  return passes::is_one_of(node, {"Cast", "ConstantOfShape"}) && passes::is_float32(node.output());
}

/// A subgraph's inputs and outputs stay float32, so each graph is converted by itself.
class Converter {
 public:
  Converter(const Model& model, const Ranges& ranges, const Float16Options& options)
      : main_(*model.graph), ranges_(ranges), options_(options) {}

  void halve(Edge* input) {
    input->type.dtype = DType::Float16;
    halved_.insert(input);
  }

  bool rewrite(const Inserter& at) {
    Node& node = *at.position;
    for (const Subgraph& subgraph : node.subgraphs) {
      const Inserter end{*subgraph.graph, subgraph.graph->sink(), at.opset};
      for (size_t i = 0; i < end.graph.outputs().size(); ++i) give(end, i, DType::Float32);
    }
    if (passes::is_one_of(node, {"Shape", "Size"}) || computes_on_sizes(node)) {
      sizes_.insert(node.outputs().begin(), node.outputs().end());
      return false;
    }
    const bool converts = can_convert(node, &at.graph == &main_);
    // A Cast takes its input in any type.
    for (size_t i = node.operation.is("Cast") ? 1 : 0; i < node.inputs().size(); ++i) {
      give(at, i, converts && !(node.operation.is("Resize") && i > 0) ? DType::Float16 : DType::Float32);
    }
    if (converts) halve_results(node);
    return converts;
  }

  /// If the input of the node at the position was float32, makes it of that type.
  void give(const Inserter& at, size_t input, DType dtype) {
    Edge* edge = at.position->input(input);
    if (!was_float32(edge) || edge->type.dtype == dtype) return;
    Edge*& other = other_forms_[edge];
    if (other == nullptr) {
      other = edge->constant() ? at.graph.add_constant(edge->name, halved_constant(edge->constant()))
                               : at.cast(format("{}_{}", edge->name, dtype), edge, dtype);
    }
    at.graph.set_input(at.position, input, other);
    Graph::release_if_unused(edge);
  }

 private:
  bool was_float32(const Edge* edge) const { return passes::is_float32(edge) || halved_.contains(edge); }

  /// Float16 cannot count beyond 2048, so sizes and positions are left alone.
  bool computes_on_sizes(const Node& node) const {
    constexpr int64_t kMostElements = 256;
    const auto is_size = [&](const Edge* edge) { return edge != nullptr && sizes_.contains(edge); };
    const auto is_size_or_setting = [&](const Edge* edge) {
      return edge == nullptr || is_size(edge) || (edge->constant() && edge->constant()->size() <= kMostElements);
    };
    return !passes::is_one_of(node, {"ConstantOfShape", "Expand"}) && std::ranges::any_of(node.inputs(), is_size) &&
           std::ranges::all_of(node.inputs(), is_size_or_setting);
  }

  bool overflows(const Edge* edge, bool is_calibrated) const {
    // Other data will reach further than the samples did.
    constexpr float kHeadroom = 2;
    if (!was_float32(edge)) return false;
    if (const std::optional<Weights> weights = weights_of(edge)) {
      const float largest = range_of(*weights->stored).magnitude();
      return largest > options_.largest_magnitude && largest < kLeastStandInForInfinity;
    }
    const auto found = is_calibrated ? ranges_.find(edge->name) : ranges_.end();
    return found != ranges_.end() && found->second.magnitude() * kHeadroom > kLargestFloat16;
  }

  bool can_convert(const Node& node, bool is_calibrated) const {
    if (options_.blocked_types.contains(node.operation.type) || options_.blocked_nodes.contains(node.name))
      return false;
    const auto is_float = [&](const Edge* edge) { return was_float32(edge); };
    const bool on_floats = node.operation.is("Resize")
                               ? is_float(node.input(0))
                               : !node.operation.is("Cast") && std::ranges::any_of(node.inputs(), is_float);
    if (!has_float16_form(node) || !(on_floats || chooses_float32(node))) return false;
    const auto is_too_large = [&](const Edge* edge) { return overflows(edge, is_calibrated); };
    return std::ranges::none_of(node.inputs(), is_too_large) && std::ranges::none_of(node.outputs(), is_too_large);
  }

  void halve_results(Node& node) {
    Operation& op = node.operation;
    if (op.is("Cast")) op.set("to", static_cast<int64_t>(DType::Float16));
    if (op.is("ConstantOfShape")) {
      const Tensor value = op.has("value") ? op.get_tensor("value") : Tensor::zeros(DType::Float32, {1});
      op.set("value", to_float16(Constant(value)));
    }
    Edges floats;
    std::ranges::copy_if(node.outputs(), std::back_inserter(floats), passes::is_float32);
    infer_types(node);
    for (Edge* output : floats) {
      if (output->type.dtype == DType::Float16) halved_.insert(output);
    }
  }

  Tensor to_float16(const Constant& constant) const {
    Tensor halves(DType::Float16, constant.shape());
    for_each_chunk(constant, [&](int64_t first, std::span<const float> values) {
      uint16_t* next = static_cast<uint16_t*>(halves.raw()) + first;
      for (const float value : values) {
        const float magnitude = std::clamp(std::abs(value), options_.least_magnitude, options_.largest_magnitude);
        *next++ = float_to_float16(value == 0 || !std::isfinite(value) ? value : std::copysign(magnitude, value));
      }
    });
    return halves;
  }

  ConstantPtr halved_constant(const ConstantPtr& constant) {
    ConstantPtr& made = constants_[constant];
    if (!made) made = store_.keep(to_float16(*constant));
    return made;
  }

  const Graph& main_;
  const Ranges& ranges_;
  const Float16Options& options_;
  TensorStore store_;
  std::map<ConstantPtr, ConstantPtr> constants_;
  std::unordered_set<const Edge*> halved_;
  std::unordered_set<const Edge*> sizes_;
  std::unordered_map<const Edge*, Edge*> other_forms_;
};

/// Returns whether the port is now float16.
bool declare_float16(Port& port, const Float16Options& options) {
  const bool changes = port.type.kind == DeclaredType::Kind::Tensor && port.type.dtype == DType::Float32 &&
                       !options.kept_ports.contains(port.name);
  if (changes) port.type.dtype = DType::Float16;
  return changes;
}

}  // namespace

Names port_names(const Model& model) {
  Names names;
  for (const Port& port : model.inputs) names.insert(port.name);
  for (const Port& port : model.outputs) names.insert(port.name);
  return names;
}

Names convert_to_float16(Model& model, const Ranges& ranges, const Float16Options& options, const Job& job) {
  Graph& graph = *model.graph;
  Converter converter(model, ranges, options);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (!declare_float16(model.inputs[i], options)) continue;
    converter.halve(graph.inputs()[i]);
    if (ConstantPtr& fallback = model.defaults[i]) {
      fallback = std::make_shared<const Constant>(convert(fallback->tensor(), DType::Float16));
    }
  }
  Names changed = rewrite_nodes(
      model, [&](const Inserter& at) { return converter.rewrite(at); }, job);
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const DType dtype = declare_float16(model.outputs[i], options) ? DType::Float16 : DType::Float32;
    converter.give({graph, graph.sink(), opset_of(model)}, i, dtype);
  }
  return changed;
}

Names convert_to_float16(Model& model, std::span<const Sample> samples, const Float16Options& options, const Job& job) {
  if (samples.empty()) return convert_to_float16(model, Ranges(), options, job);
  const ReferenceOutputs reference(model, samples, job);
  Names changed = convert_to_float16(model, calibrate(model, samples, {}, job), options, job);
  require(std::isfinite(reference.error_of(model, job)),
          "{}: the outputs must stay finite on the samples, got an overflow in an input, an output or a subgraph; keep "
          "the types of inputs and outputs, or block nodes",
          model.origin);
  return changed;
}

}  // namespace tenspeed::quantize
