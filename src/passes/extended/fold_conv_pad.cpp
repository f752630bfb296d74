#include "core/check.h"
#include "core/convert.h"
#include "ops/inference.h"
#include "passes/near_miss.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

bool pads_with_zeros(const Node& pad) {
  if (pad.operation.get_string("mode", "constant") != "constant") return false;
  const Edge* value = pad.input(2);
  if (value == nullptr) return pad.operation.get_float("value", 0) == 0;
  return value->constant() && value->constant()->size() == 1 && double_at(value->constant()->tensor()) == 0;
}

/// What is added before each axis, and then after each.
std::optional<Shape> amounts_of(const Node& pad, size_t rank) {
  const std::span<const int64_t> attribute = pad.operation.get_ints("pads");
  std::optional<Shape> given =
      pad.input(1) != nullptr ? constant_ints(pad.input(1)) : Shape(attribute.begin(), attribute.end());
  if (!given) return std::nullopt;
  if (pad.input(3) == nullptr) return given->size() == 2 * rank ? given : std::nullopt;
  const std::optional<Shape> axes = constant_ints(pad.input(3));
  if (!axes || given->size() != 2 * axes->size()) return std::nullopt;
  Shape amounts(2 * rank, 0);
  for (size_t i = 0; i < axes->size(); ++i) {
    const size_t axis = resolve_axis((*axes)[i], static_cast<int64_t>(rank));
    amounts[axis] = (*given)[i];
    amounts[rank + axis] = (*given)[axes->size() + i];
  }
  return amounts;
}

}  // namespace

/// Zeros added around the spatial axes are a convolution's own padding.
std::optional<Patch> fold_conv_pad(const Node& root) {
  const Node* pad = root.operation.is("Conv") ? producer(root.input(0), "Pad") : nullptr;
  if (pad == nullptr || rank_of(root.output()) < 3) return std::nullopt;
  const Nodes nodes{pad, &root};
  if (private_producer(root.input(0)) == nullptr) return shared_result(nodes, *pad);
  if (!pads_with_zeros(*pad)) return near_miss(nodes, "{} does not pad with zeros", *pad);
  const std::string_view auto_pad = root.operation.get_string("auto_pad", "NOTSET");
  if (auto_pad != "NOTSET" && auto_pad != "VALID") return near_miss(nodes, "{} has auto_pad {}", root, auto_pad);
  const size_t rank = root.output()->type.dims->size();
  const std::optional<Shape> amounts = amounts_of(*pad, rank);
  if (!amounts) return near_miss(nodes, "the amounts of {} are not constant", *pad);

  std::vector<int64_t> pads;
  for (size_t i = 0; i < amounts->size(); ++i) {
    const bool is_spatial = i % rank >= 2;
    if ((*amounts)[i] < 0 || (!is_spatial && (*amounts)[i] != 0)) {
      return near_miss(nodes, "{} crops, or pads the batch or the channels", *pad);
    }
    if (is_spatial) pads.push_back((*amounts)[i]);
  }
  const std::span<const int64_t> own = root.operation.get_ints("pads");
  if (!own.empty() && (own.size() != pads.size() || auto_pad != "NOTSET")) return std::nullopt;
  for (size_t i = 0; i < own.size(); ++i) pads[i] = checked_add(pads[i], own[i]);

  Step conv{root.operation, {root.inputs().begin(), root.inputs().end()}};
  conv.operation.set("auto_pad", std::string("NOTSET"));
  conv.operation.set("pads", pads);
  conv.inputs[0] = pad->input(0);
  return Patch::replace({conv}, {pad});
}

}  // namespace tenspeed::passes
