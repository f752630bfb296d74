// Operators whose output size depends on the data. The host waits for a few counts, and for nothing else.

#include <array>
#include <numeric>

#include "cuda/lowering/recipe.h"
#include "ops/evaluate.h"
#include "ops/inference.h"

namespace tenspeed::cuda {
namespace {

constexpr size_t kSharedBytes = kThreads * sizeof(Offset);

using Inputs = std::span<const Value* const>;

template <class T>
const T* elements_of(Inputs inputs, size_t index) {
  return index < inputs.size() && inputs[index] != nullptr ? static_cast<const T*>(inputs[index]->tensor().raw())
                                                           : nullptr;
}

/// The planner does that for the operators that it plans.
void apply_shape_rule(const Operation& op, Inputs inputs) {
  std::array<TypeInfo, 5> types;
  std::array<Inference::Input, 5> given{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr) given[i] = {&(types[i] = type_of(*inputs[i])), nullptr};
  }
  TypeInfo output;
  Inference(op, std::span(given).first(inputs.size()), {&output, 1}).apply(schema_of(op));
}

int64_t total_of(CudaStream& stream, const int* counts, int64_t blocks) {
  std::array<int, 1024> some{};
  int64_t total = 0;
  for (int64_t first = 0; first < blocks; first += std::ssize(some)) {
    const int64_t count = std::min(blocks - first, std::ssize(some));
    stream.download(some.data(), counts + first, count * sizeof(int));
    total = std::accumulate(some.begin(), some.begin() + count, total);
  }
  return total;
}

Tensor indices(CudaStream& stream, const Shape& shape) {
  const std::shared_ptr<void> block = stream.allocate(element_count(shape) * sizeof(int64_t));
  return Tensor::borrow(DType::Int64, shape, block.get(), block);
}

Recipe suppression(const Node& node, const Lowering& lowering) {
  const std::string choose = kernel_source("selection.cuh", "SuppressionArguments", kThreads, "suppress(a);");
  const std::string list = kernel_source("selection.cuh", "SuppressionArguments", kThreads, "list_kept_boxes(a);");
  const auto evaluate = [=, op = node.operation](Inputs inputs, CudaStream& stream) {
    apply_shape_rule(op, inputs);
    const Function& lister = lowering.device.function(list);
    const Tensor& scores = inputs[1]->tensor();
    const int64_t rows = scores.shape()[0] * scores.shape()[1];
    const std::shared_ptr<void> scratch = stream.allocate((2 * scores.size() + rows) * sizeof(int));
    SuppressionArguments arguments{.boxes = elements_of<float>(inputs, 0),
                                   .scores = elements_of<float>(inputs, 1),
                                   .most = elements_of<Offset>(inputs, 2),
                                   .overlap_threshold = elements_of<float>(inputs, 3),
                                   .score_threshold = elements_of<float>(inputs, 4),
                                   .candidates = static_cast<int*>(scratch.get()),
                                   .kept = static_cast<int*>(scratch.get()) + scores.size(),
                                   .counts = static_cast<int*>(scratch.get()) + 2 * scores.size(),
                                   .classes = to_int(scores.shape()[1]),
                                   .count = to_int(scores.shape()[2]),
                                   .centred = op.get_bool("center_point_box"),
                                   .sink = stream.sink(lowering.site)};
    stream.launch(lowering.device.function(choose), {rows, kThreads, kSharedBytes}, &arguments);
    Tensor kept = indices(stream, {total_of(stream, arguments.counts, rows), 3});
    arguments.output = static_cast<Offset*>(kept.raw());
    if (kept.size() > 0) stream.launch(lister, {rows, kThreads, kSharedBytes}, &arguments);
    return kept;
  };
  return {.name = "suppression", .evaluate = evaluate};
}

Recipe non_zero(const Node& node, CudaDevice& device) {
  need_number(node.input(0));
  const std::optional<Dims>& dims = node.input(0)->type.dims;
  need(dims && dims->size() <= kMostAxes, "it takes a known rank of at most {}", kMostAxes);
  const std::string source = kernel_source("selection.cuh", "NonZeroArguments", kThreads,
                                           format("find_non_zeros<{}>(a);", type_name(node.input(0)->type.dtype)));
  const auto evaluate = [&device, source](Inputs inputs, CudaStream& stream) {
    const Tensor& x = inputs[0]->tensor();
    const Grid grid{ceil_div(to_int(x.size()), int64_t{kThreads} * kNonZeroRun), kThreads, kSharedBytes};
    const std::shared_ptr<void> counts = stream.allocate(grid.blocks * sizeof(int));
    NonZeroArguments arguments{
        .input = x.raw(), .counts = static_cast<int*>(counts.get()), .size = x.size(), .rank = to_int(x.rank())};
    std::copy(x.shape().begin(), x.shape().end(), arguments.shape);
    stream.launch(device.function(source), grid, &arguments);
    arguments.total = total_of(stream, arguments.counts, grid.blocks);
    Tensor positions = indices(stream, {x.rank(), arguments.total});
    arguments.output = static_cast<Offset*>(positions.raw());
    if (positions.size() > 0) stream.launch(device.function(source), grid, &arguments);
    return positions;
  };
  return {.name = "non_zero", .evaluate = evaluate};
}

}  // namespace

std::optional<Recipe> lower_selection(const Node& node, const Lowering& lowering) {
  if (node.operation.is("NonMaxSuppression")) return suppression(node, lowering);
  return node.operation.is("NonZero") ? std::optional(non_zero(node, lowering.device)) : std::nullopt;
}

}  // namespace tenspeed::cuda
