#include "ops/inference.h"

#include <algorithm>

#include "core/check.h"
#include "core/convert.h"

namespace tenspeed {
namespace {

// A Gather of a tensor by itself doubles its rank, so a short chain of them would fill the memory with sizes.
constexpr size_t kMostAxes = 1024;
// A list of sizes is longest for Split, which has an output for each.
constexpr int64_t kMostListedSizes = int64_t{1} << 20;

bool holds_integers(DType dtype) { return is_integer(dtype) || dtype == DType::Bool; }

/// The number of elements, if the contents of such a tensor can be tracked.
std::optional<size_t> tracked_length(const TypeInfo& type) {
  if (!holds_integers(type.dtype) || !type.dims || type.dims->size() > 1) return std::nullopt;
  const Dim length = product(*type.dims);
  if (!length.is_constant() || length.value() < 0 || length.value() > kMostTrackedElements) return std::nullopt;
  return static_cast<size_t>(length.value());
}

}  // namespace

void Inference::apply(const Schema& schema) {
  for (TypeInfo& output : outputs_) output = {has_input(0) ? dtype(0) : DType::Undefined};
  if (schema.types != nullptr) schema.types(*this);
  const auto is_known = [](const Input& input) {
    return input.type == nullptr || (input.type->dtype != DType::Undefined && input.type->dims);
  };
  if (schema.shapes != nullptr && std::ranges::all_of(inputs_, is_known)) schema.shapes(*this);
}

const TypeInfo& Inference::type(size_t i) const {
  require(has_input(i), "input {} is missing", i);
  return *inputs_[i].type;
}

const Dims& Inference::dims(size_t i) const {
  const TypeInfo& input = type(i);
  require(input.dims.has_value(), "input {} must be a tensor", i);
  return *input.dims;
}

const Tensor* Inference::constant(size_t i) const {
  if (!has_input(i)) return nullptr;
  return inputs_[i].constant != nullptr ? &inputs_[i].constant->tensor() : inputs_[i].tensor;
}

std::optional<Dims> Inference::contents(size_t i) const {
  const TypeInfo& input = type(i);
  if (input.contents) return input.contents;
  const std::optional<size_t> length = tracked_length(input);
  const bool is_constant = inputs_[i].constant != nullptr || inputs_[i].tensor != nullptr;
  if (is_constant && (length || (holds_integers(input.dtype) && schema_of(op).shape_inputs.contains(i)))) {
    require(constant(i)->size() <= kMostListedSizes, "input {} must list at most {} values, got {}", i,
            kMostListedSizes, *constant(i));
    return to_dims(to_ints(*constant(i)));
  }
  if (length) return Dims(*length, Dim::unknown());
  return std::nullopt;
}

std::optional<Shape> Inference::ints(size_t i) const {
  const std::optional<Dims> elements = contents(i);
  return elements ? to_shape(*elements) : std::nullopt;
}

void Inference::set_dtype(size_t i, DType dtype) {
  if (i < outputs_.size()) outputs_[i].dtype = dtype;
}

void Inference::set_dims(size_t i, Dims dims) {
  require(dims.size() <= kMostAxes, "a tensor may have at most {} axes, got {}", kMostAxes, dims.size());
  if (i < outputs_.size()) outputs_[i].dims = std::move(dims);
}

void Inference::set_contents(size_t i, Dims contents) {
  if (i >= outputs_.size()) return;
  if (tracked_length(outputs_[i]) == contents.size() || schema_of(op).reads_shape_only) {
    outputs_[i].contents = std::move(contents);
  }
}

void same_dims_as_input(Inference& node) {
  for (size_t i = 0; i < node.output_count(); ++i) node.set_dims(i, node.dims(0));
}

size_t resolve_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

void require_same_dtype(const Inference& node, size_t first, size_t last) {
  for (size_t i = first + 1; i < node.input_count() && i <= last; ++i) {
    if (!node.has_input(i)) continue;
    require(node.dtype(i) == node.dtype(first), "input {} must be {} like input {}, got {}", i, node.dtype(first),
            first, node.dtype(i));
  }
}

}  // namespace tenspeed
