#include "quantize/dynamic.h"

#include "core/convert.h"
#include "core/strided.h"
#include "ops/infer_graph.h"
#include "ops/schema.h"
#include "passes/queries.h"
#include "quantize/integer_weights.h"
#include "quantize/raise_opset.h"
#include "quantize/rewrite_nodes.h"

namespace tenspeed::quantize {
namespace {

constexpr IntegerFormat kTableFormat{DType::UInt8};

Edge* reshaped(Graph& graph, const Edge* constant, const Shape& shape) {
  return graph.add_constant(constant->name, constant->constant()->tensor().reshaped(shape));
}

/// The graph forms are those of ONNX Runtime's quantiser, which engines know how to fuse.
class DynamicQuantizer {
 public:
  DynamicQuantizer(const Model& model, const DynamicOptions& options) : main_(*model.graph), options_(options) {}

  bool rewrite(const Inserter& at) {
    const Node& node = *at.position;
    const Operation& op = node.operation;
    if (!passes::is_float32(op.type == "EmbedLayerNormalization" ? node.output() : node.input(0))) return false;
    if (&at.graph != &main_ && !options_.in_subgraphs) return false;
    if (!options_.nodes.allows(node, op.is("Gemm") ? "MatMul" : op.type, true)) return false;
    if (op.is("MatMul") || op.is("Gemm")) return product(at, node);
    if (op.is("Conv")) return convolution(at, node);
    if (op.is("Gather")) return gather(at, node);
    if (op.is("LSTM")) return lstm(at, node);
    if (op.domain != kContribDomain) return false;
    if (op.type == "Attention") return attention(at, node);
    return op.type == "EmbedLayerNormalization" && embedding(at, node);
  }

 private:
  QuantizedEdges activation(const Inserter& at, Edge* x) {
    QuantizedEdges& made = activations_[x];
    if (made.values != nullptr) return made;
    const Edges outputs = {at.graph.add_edge(x->name + "_quantized"), at.graph.add_edge(x->name + "_scale"),
                           at.graph.add_edge(x->name + "_zero_point")};
    const Operation operation{"", "DynamicQuantizeLinear", at.opset};
    infer_types(*at.graph.add_node(x->name + "_QuantizeLinear", operation, {&x, 1}, outputs, at.position));
    return made = {outputs[0], outputs[1], outputs[2]};
  }

  QuantizedEdges weights(const Inserter& at, const Weights& source, std::optional<size_t> axis) {
    return weights_.add(at.graph, source, options_.per_channel ? axis : std::nullopt, options_.weights);
  }

  /// Replaces the node with `sums * scales + bias`.
  static void finish(const Inserter& at, Operation integer_op, const QuantizedEdges& x, const QuantizedEdges& w,
                     Edge* bias) {
    const std::string& name = at.position->name;
    Edge* sums = at.add(name + "_quant", std::move(integer_op), {x.values, w.values, x.zero, w.zero});
    const Edges factors = {at.cast(name + "_cast", sums, DType::Float32),
                           at.add(name + "_scales", "Mul", {x.scale, w.scale})};
    if (bias == nullptr) {
      at.replace("Mul", factors);
    } else {
      at.replace("Add", {at.add(name + "_scaled", "Mul", factors), bias});
    }
  }

  bool product(const Inserter& at, const Node& node) {
    const Operation integer_op{"", "MatMulInteger", at.opset};
    if (const std::optional<Linear> linear = linear_of(node)) {
      finish(at, integer_op, activation(at, linear->x), weights(at, linear->matrix, 1), linear->bias);
      return true;
    }
    const std::optional<Weights> stack = weights_of(node.input(1));
    if (node.operation.is("Gemm") || (!stack && options_.constant_weights_only)) return false;
    const QuantizedEdges a = activation(at, node.input(0));
    finish(at, integer_op, a, stack ? weights(at, *stack, std::nullopt) : activation(at, node.input(1)), nullptr);
    return true;
  }

  bool convolution(const Inserter& at, const Node& node) {
    const std::optional<Weights> filters = weights_of(node.input(1));
    if (!filters || filters->shape().size() < 3) return false;
    Shape along_channels(filters->shape().size(), 1);
    along_channels[1] = filters->shape()[0];
    // ONNX Runtime's ConvInteger takes one zero point for all filters.
    const bool per_filter = options_.per_channel && options_.weights.symmetric;
    QuantizedEdges w = weights(at, *filters, per_filter ? std::optional<size_t>(0) : std::nullopt);
    if (per_filter) {
      const Grid first{.zero = static_cast<int32_t>(int_at(w.zero->constant()->tensor()))};
      w.zero = add_grids(at.graph, filters->name, {first}, false, options_.weights.dtype).zero;
      w.scale = reshaped(at.graph, w.scale, along_channels);
    }
    Edge* bias = node.input(2);
    if (bias != nullptr) {
      const std::vector<int64_t> sizes(along_channels.begin(), along_channels.end());
      Edge* shape = at.graph.add_constant(node.name + "_bias_shape", Tensor::of({std::ssize(sizes)}, sizes));
      bias = at.add(node.name + "_bias", "Reshape", {bias, shape});
    }
    finish(at, {"", "ConvInteger", at.opset, node.operation.attributes}, activation(at, node.input(0)), w, bias);
    return true;
  }

  bool gather(const Inserter& at, const Node& node) {
    const std::optional<Weights> table = weights_of(node.input(0));
    if (!table || table->shape().size() < 2) return false;
    const Range range = range_of(*table->stored);
    if (!range.all_finite || range.magnitude() >= kLeastStandInForInfinity) return false;
    const QuantizedEdges q =
        weights_.add(at.graph, *table, std::nullopt, kTableFormat, {fit_grid(range, kTableFormat)});
    Edge* rows = at.add(node.name + "_quant", node.operation, {q.values, node.input(1)});
    at.replace("DequantizeLinear", {rows, q.scale, q.zero});
    return true;
  }

  /// From [directions, gates, depth] to [directions, depth, gates], with a grid for each direction or each gate.
  QuantizedEdges recurrent_weights(const Inserter& at, const Weights& source) {
    const Shape shape = source.shape();
    const Shape rows = options_.per_channel ? Shape{shape[0] * shape[1], shape[2]} : shape;
    const Weights by_rows{std::make_shared<const Constant>(source.stored->tensor().reshaped(rows)), source.name};
    QuantizedEdges q = IntegerWeights().add(at.graph, by_rows, 0, options_.weights);
    Tensor values(options_.weights.dtype, {shape[0], shape[2], shape[1]});
    copy_view(values.shape(), q.values->constant()->tensor(), {{shape[1] * shape[2], 1, shape[2]}}, values,
              {dense_strides(values.shape())});
    Graph::release_if_unused(std::exchange(q.values, at.graph.add_constant(q.values->name, values)));
    if (!options_.per_channel) return q;
    return {q.values, reshaped(at.graph, q.scale, {shape[0], shape[1]}),
            reshaped(at.graph, q.zero, {shape[0], shape[1]})};
  }

  bool lstm(const Inserter& at, const Node& node) {
    const std::optional<Weights> w = weights_of(node.input(1));
    const std::optional<Weights> r = weights_of(node.input(2));
    if (!w || !r || w->shape().size() != 3 || r->shape().size() != 3 || node.operation.get_bool("layout")) return false;
    const QuantizedEdges qw = recurrent_weights(at, *w);
    const QuantizedEdges qr = recurrent_weights(at, *r);
    Operation operation = contrib("DynamicQuantizeLSTM", node.operation.attributes);
    std::erase_if(operation.attributes, [](const auto& attribute) { return attribute.first == "layout"; });
    at.replace(operation, {node.input(0), qw.values, qr.values, node.input(3), node.input(4), node.input(5),
                           node.input(6), node.input(7), qw.scale, qw.zero, qr.scale, qr.zero});
    return true;
  }

  bool attention(const Inserter& at, const Node& node) {
    const std::optional<Weights> matrix = weights_of(node.input(1));
    const auto carries_over = [](const auto& attribute) {
      return is_listed(attribute.first, "mask_filter_value num_heads scale unidirectional");
    };
    if (!matrix || matrix->shape().size() != 2 || node.input(2) == nullptr || node.inputs().size() > 5) return false;
    if (!std::ranges::all_of(node.operation.attributes, carries_over)) return false;
    const QuantizedEdges x = activation(at, node.input(0));
    const QuantizedEdges w = weights(at, *matrix, 1);
    at.replace(contrib("QAttention", node.operation.attributes),
               {x.values, w.values, node.input(2), x.scale, w.scale, node.input(3), x.zero, w.zero, node.input(4)});
    return true;
  }

  bool embedding(const Inserter& at, const Node& node) {
    constexpr size_t kFirstTable = 2;
    constexpr size_t kMask = 7;
    constexpr size_t kTables = kMask - kFirstTable;
    if (node.input(kMask + 1) != nullptr || node.outputs().size() != 2) return false;
    for (size_t i = kFirstTable; i < kMask; ++i) {
      if (node.input(i) != nullptr && !weights_of(node.input(i))) return false;
    }
    Edges inputs = node.inputs();
    inputs.resize(kMask + 1 + 2 * kTables);
    for (size_t i = kFirstTable; i < kMask; ++i) {
      if (node.input(i) == nullptr) continue;
      const QuantizedEdges q = weights_.add(at.graph, *weights_of(node.input(i)), std::nullopt, kTableFormat);
      inputs[i] = q.values;
      inputs[i + 1 + kTables] = q.scale;
      inputs[i + 1 + 2 * kTables] = q.zero;
    }
    Operation operation = contrib("QEmbedLayerNormalization");
    if (node.operation.has("epsilon")) operation.set("epsilon", node.operation.get_float("epsilon"));
    at.replace(operation, inputs);
    return true;
  }

  const Graph& main_;
  const DynamicOptions& options_;
  IntegerWeights weights_;
  std::unordered_map<const Edge*, QuantizedEdges> activations_;
};

}  // namespace

Names quantize_dynamic(Model& model, const DynamicOptions& options, const Job& job) {
  constexpr int64_t kOpsetOfDynamicQuantizeLinear = 11;
  raise_opset(model, kOpsetOfDynamicQuantizeLinear);
  DynamicQuantizer quantizer(model, options);
  return rewrite_nodes(
      model, [&](const Inserter& at) { return quantizer.rewrite(at); }, job);
}

}  // namespace tenspeed::quantize
