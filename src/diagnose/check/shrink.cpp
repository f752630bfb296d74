#include "diagnose/check/shrink.h"

#include <algorithm>
#include <bit>

#include "ops/evaluate.h"
#include "ops/infer_graph.h"

namespace tenspeed::diagnose {
namespace {

constexpr int kMostTries = 400;

/// Axes of one size mostly belong together, so they are cropped together, or else just one axis of one input is.
struct Crop {
  int64_t from;
  int64_t to;
  std::optional<std::pair<size_t, int64_t>> input_and_axis = {};
};

Tensor cropped(const Tensor& tensor, const Crop& crop) {
  std::vector<int64_t> ends(tensor.shape().begin(), tensor.shape().end());
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (ends[axis] == crop.from && (!crop.input_and_axis || crop.input_and_axis->second == axis)) ends[axis] = crop.to;
  }
  if (std::ranges::equal(ends, tensor.shape())) return tensor;
  const Shape list{tensor.rank()};
  return evaluate({"", "Slice", 13}, {tensor, Tensor::zeros(DType::Int64, list), Tensor::of(list, ends)}).clone();
}

bool lists_sizes(const Tensor& tensor) {
  return tensor.dtype() == DType::Int64 && tensor.rank() <= 1 && tensor.size() <= kMostTrackedElements;
}

Tensor cropped_constant(const Tensor& tensor, const Crop& crop) {
  if (!lists_sizes(tensor)) return cropped(tensor, crop);
  Tensor sizes = tensor.clone();
  std::ranges::replace(sizes.span<int64_t>(), crop.from, crop.to);
  return sizes;
}

std::vector<Edge*> constants_of(const Graph& graph) {
  std::vector<Edge*> constants;
  for (const Node* node : graph.nodes()) {
    for (Edge* input : node->inputs()) {
      if (input && input->constant() && std::ranges::count(constants, input) == 0) constants.push_back(input);
    }
  }
  return constants;
}

Example cropped(const Example& example, const Crop& crop) {
  Example result = copy_example(example);
  Graph& graph = *result.model.graph;
  for (size_t i = 0; i < result.inputs.size(); ++i) {
    if (!result.inputs[i].is_tensor() || (crop.input_and_axis && crop.input_and_axis->first != i)) continue;
    const Tensor tensor = cropped(result.inputs[i].tensor(), crop);
    DeclaredType& type = result.model.inputs[i].type;
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      if (auto& size = (*type.shape)[axis].size) size = tensor.shape()[axis];
    }
    graph.inputs()[i]->type = type_of(type);
    result.inputs[i] = tensor;
    result.model.defaults[i] = nullptr;
  }
  for (Edge* edge : crop.input_and_axis ? std::vector<Edge*>() : constants_of(graph)) {
    graph.replace_uses(edge, graph.add_constant(edge->name, cropped_constant(edge->constant()->tensor(), crop)));
  }
  infer_types(graph);
  return result;
}

/// The boldest first.
std::vector<Crop> crops_for(const Example& example) {
  std::set<int64_t, std::greater<>> sizes;
  std::vector<Crop> single;
  for (size_t i = 0; i < example.inputs.size(); ++i) {
    if (!example.inputs[i].is_tensor()) continue;
    const Shape& shape = example.inputs[i].tensor().shape();
    sizes.insert(shape.begin(), shape.end());
    for (size_t axis = 0; axis < shape.size(); ++axis) single.push_back({shape[axis], 0, {{i, axis}}});
  }
  for (const Edge* edge : constants_of(*example.model.graph)) {
    if (edge->type.dtype != DType::Int64)
      sizes.insert(edge->constant()->shape().begin(), edge->constant()->shape().end());
  }
  std::vector<Crop> crops;
  for (const int64_t size : sizes) crops.push_back({size, 0});
  crops.insert(crops.end(), single.begin(), single.end());
  std::erase_if(crops, [](const Crop& crop) { return crop.from <= 1; });
  return crops;
}

}  // namespace

Fault with_fewest_nodes(Fault fault, const Record& record, NodeList nodes, bool fixes_sizes,
                        const SessionOptions& options, const std::function<void()>& tick) {
  int tries = 0;
  const auto drop = [&](size_t first, size_t end) {
    if (end - first == nodes.size() || ++tries > kMostTries) return false;
    tick();
    NodeList fewer(nodes.begin(), nodes.begin() + static_cast<ptrdiff_t>(first));
    fewer.insert(fewer.end(), nodes.begin() + static_cast<ptrdiff_t>(end), nodes.end());
    Trial trial = record.piece(fewer, fixes_sizes);
    Outcome outcome = trial.run(options);
    const std::optional<size_t> output = trial.wrong_output(outcome);
    if (!output || outcome.failure.empty() != fault.outcome.failure.empty()) return false;
    fault = {std::move(trial), std::move(outcome), *output};
    nodes = std::move(fewer);
    return true;
  };
  for (size_t step = std::bit_floor(nodes.size()); step > 0;) {
    bool has_dropped = false;
    for (size_t end = nodes.size(); end > 0; end -= std::min(step, end)) {
      has_dropped |= drop(end - std::min(step, end), end);
    }
    if (step > 1 || !has_dropped) step /= 2;
  }
  return fault;
}

Example with_smallest_sizes(Example example, const std::function<bool(const Example&)>& shows_fault) {
  int tries = 0;
  const auto apply = [&](Crop crop) {
    for (const int64_t size : std::set<int64_t>{1, 2, crop.from / 4, crop.from / 2, crop.from - 1}) {
      if (size < 1 || size >= crop.from || ++tries > kMostTries) continue;
      crop.to = size;
      try {
        Example smaller = cropped(example, crop);
        if (!shows_fault(smaller)) continue;
        example = std::move(smaller);
        return true;
      } catch (const Error&) {
        // Those sizes do not fit each other.
      }
    }
    return false;
  };
  while (std::ranges::any_of(crops_for(example), apply)) {
  }
  return example;
}

}  // namespace tenspeed::diagnose
