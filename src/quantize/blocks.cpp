#include "quantize/blocks.h"

#include <map>

#include "core/check.h"
#include "core/cpu_count.h"
#include "core/strided.h"
#include "core/thread_pool.h"
#include "quantize/raise_opset.h"
#include "quantize/rewrite_nodes.h"
#include "quantize/tensor_store.h"

namespace tenspeed::quantize {
namespace {

/// The first `count` nibbles of each row become a column. A signed one counts from the middle of the range.
Tensor nibbles_as_columns(const Tensor& packed, int64_t count, DType dtype) {
  const int64_t rows = packed.shape()[0];
  const int64_t row_bytes = packed.size() / rows;
  const uint8_t* bytes = packed.data<uint8_t>();
  const int offset = dtype == DType::Int4 ? 8 : 0;
  Tensor columns(dtype, {count, rows});
  auto* next = static_cast<int8_t*>(columns.raw());
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      *next++ = static_cast<int8_t>((bytes[row * row_bytes + i / 2] >> (i % 2 * 4) & 15) - offset);
    }
  }
  return columns;
}

Tensor strided_copy(const Tensor& source, const Shape& shape, const Strides& strides) {
  Tensor copy(source.dtype(), shape);
  copy_view(shape, source, {strides}, copy, {dense_strides(shape)});
  return copy;
}

class BlockQuantizer {
 public:
  BlockQuantizer(const BlockOptions& options, int threads)
      : options_(options), format_(options.format), threads_(threads) {}

  bool rewrite(const Inserter& at) {
    const Node& node = *at.position;
    const bool is_gather = node.operation.is("Gather");
    const bool is_included = options_.included.contains(node.name) && !options_.nodes.excluded.contains(node.name);
    if (!is_included && !options_.nodes.allows(node, !is_gather)) return false;
    if (is_gather) return gather(at, node);
    const std::optional<Linear> linear = linear_of(node);
    if (!linear) return false;
    Edges inputs = constants(at.graph, linear->matrix, options_.qdq_form ? Layout::Dequantize : Layout::Product);
    Operation product{"", "MatMul", at.opset};
    if (options_.qdq_form) {
      inputs = {at.add(linear->matrix.name + "_DequantizeLinear", "DequantizeLinear", inputs,
                       {{"axis", int64_t{0}}, {"block_size", format_.block_size}})};
    } else {
      const Shape shape = linear->matrix.shape();
      product = contrib("MatMulNBits",
                        {{"K", shape[0]}, {"N", shape[1]}, {"bits", format_.bits}, {"block_size", format_.block_size}});
      if (options_.accuracy_level != 0) product.set("accuracy_level", options_.accuracy_level);
    }
    inputs.insert(inputs.begin(), linear->x);
    if (linear->bias == nullptr) {
      at.replace(product, inputs);
    } else {
      at.replace("Add", {at.add(node.name + "_product", product, inputs), linear->bias});
    }
    return true;
  }

 private:
  enum class Layout : uint8_t { Product, Dequantize, Table };

  /// A table's blocks lie along its rows, which makes it the transpose of a product's matrix.
  bool gather(const Inserter& at, const Node& node) {
    std::optional<Weights> table = weights_of(node.input(0));
    if (!table || table->shape().size() != 2 || node.operation.get_int("axis", 0) % 2 != 0) return false;
    if (table->shape()[1] * format_.bits % 8 != 0) return false;
    table->transposed = !table->transposed;
    Edges inputs = constants(at.graph, *table, Layout::Table);
    inputs.insert(inputs.begin() + 1, node.input(1));
    at.replace(contrib("GatherBlockQuantized", {{"bits", format_.bits}, {"block_size", format_.block_size}}), inputs);
    return true;
  }

  /// The values, the scales and, unless they are symmetric, the zero points.
  Edges constants(Graph& graph, const Weights& matrix, Layout layout) {
    std::vector<ConstantPtr>& made = made_[{matrix.stored, matrix.transposed, layout}];
    if (made.empty()) {
      const BlockMatrix fitted = arranged(fit_blocks(matrix, format_, threads_), matrix.shape()[0], layout);
      made = {store_.keep(fitted.values), store_.keep(fitted.scales)};
      if (!format_.symmetric) made.push_back(store_.keep(fitted.zeros));
    }
    Edges edges = {graph.add_constant(format("{}_Q{}", matrix.name, format_.bits), made[0]),
                   graph.add_constant(matrix.name + "_scales", made[1])};
    if (!format_.symmetric) edges.push_back(graph.add_constant(matrix.name + "_zero_points", made[2]));
    return edges;
  }

  BlockMatrix arranged(BlockMatrix matrix, int64_t depth, Layout layout) const {
    const int64_t columns = matrix.scales.shape()[0];
    const int64_t blocks = matrix.scales.shape()[1];
    if (layout == Layout::Table) {
      matrix.values =
          strided_copy(matrix.values, {columns, depth * format_.bits / 8}, {matrix.values.size() / columns, 1});
    } else if (layout == Layout::Dequantize) {
      const DType dtype = format_.symmetric ? DType::Int4 : DType::UInt4;
      return {nibbles_as_columns(matrix.values, depth, dtype),
              strided_copy(matrix.scales, {blocks, columns}, {1, blocks}),
              nibbles_as_columns(matrix.zeros, blocks, dtype)};
    }
    return matrix;
  }

  const BlockOptions& options_;
  BlockFormat format_;
  int threads_;
  TensorStore store_;
  std::map<std::tuple<ConstantPtr, bool, Layout>, std::vector<ConstantPtr>> made_;
};

}  // namespace

Names quantize_blocks(Model& model, const BlockOptions& options, const Job& job) {
  constexpr int64_t kOpsetWithBlocks = 21;
  require(!options.qdq_form || options.format.bits == 4, "the QDQ form needs 4 bits, got {}", options.format.bits);
  if (options.qdq_form) raise_opset(model, kOpsetWithBlocks);
  const int threads = job.session.threads > 0 ? job.session.threads : usable_cpus().cores;
  BlockQuantizer quantizer(options, std::min({threads, usable_cpus().hardware_threads, kMostThreads}));
  return rewrite_nodes(
      model, [&](const Inserter& at) { return quantizer.rewrite(at); }, job);
}

}  // namespace tenspeed::quantize
