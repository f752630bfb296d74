#pragma once

#include <map>
#include <optional>
#include <vector>

#include "quantize/grid.h"
#include "quantize/tensor_store.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {

/// The inputs of a DequantizeLinear.
struct QuantizedEdges {
  Edge* values;
  Edge* scale;
  Edge* zero;
};

/// A grid for each position on the axis, or one for all. Throws unless the weights are finite.
std::vector<Grid> fit_grids(const Weights& weights, std::optional<size_t> axis, const IntegerFormat& format);

/// Adds the constants for `scale` and `zero`: vectors, or scalars if there is no axis.
QuantizedEdges add_grids(Graph& graph, const std::string& name, const std::vector<Grid>& grids, bool has_axis,
                         DType dtype);

/// Rounds weights to integers, each once however many nodes read it.
class IntegerWeights {
 public:
  QuantizedEdges add(Graph& graph, const Weights& weights, std::optional<size_t> axis, const IntegerFormat& format,
                     const std::vector<Grid>& grids);
  QuantizedEdges add(Graph& graph, const Weights& weights, std::optional<size_t> axis, const IntegerFormat& format) {
    return add(graph, weights, axis, format, fit_grids(weights, axis, format));
  }

 private:
  struct Form {
    bool transposed;
    std::optional<size_t> axis;
    IntegerFormat format;
    std::vector<Grid> grids;

    bool operator==(const Form&) const = default;
  };

  TensorStore store_;
  std::map<ConstantPtr, std::vector<std::pair<Form, ConstantPtr>>> made_;
};

}  // namespace tenspeed::quantize
