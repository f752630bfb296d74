#include <string>

#include "ops/support/binary.h"
#include "ops/support/elements.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"
#include "ops/support/symbolic_math.h"
#include "ops/support/unary.h"

namespace tenspeed {
namespace {

template <Dim (*kOnContents)(const Dim&, const Dim&), class Types, class Function>
Schema comparison(int64_t since, Types types, Function function) {
  Schema schema = binary(since, types, function, broadcast_with_contents<kOnContents>);
  schema.types = outputs_are<DType::Bool>;
  return schema;
}

void not_shapes(Inference& node) {
  expect_dtype(node, 0, "the input", {DType::Bool});
  same_dims_as_input(node);
  std::optional<Dims> contents = node.contents(0);
  if (!contents) return;
  for (Dim& element : *contents) element = symbolic::logical_not(element);
  node.set_contents(0, std::move(*contents));
}

void where_shapes(Inference& node) {
  expect_dtype(node, 0, "the condition", {DType::Bool});
  require_same_dtype(node, 1);
  broadcast_dims(node);
  const std::optional<Dims> conditions = node.contents(0);
  if (!conditions) return;
  const std::optional<Dims> if_true = node.contents(1);
  const std::optional<Dims> if_false = node.contents(2);
  if (!if_true || !if_false) return;
  Dims contents = unknown_dims(product(*node.output(0).dims).value());
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto at = [i](const Dims& list) { return list[list.size() == 1 ? 0 : i]; };
    if (at(*conditions) == 1 || at(*if_true) == at(*if_false)) contents[i] = at(*if_true);
    if (at(*conditions) == 0) contents[i] = at(*if_false);
  }
  node.set_contents(0, std::move(contents));
}

void where(Call& call) {
  Tensor& output = call.output();
  const auto strides = [&](size_t input) { return strides_within(call.input(input).shape(), output.shape()); };
  Rows rows(output.shape(), {strides(0), strides(1), strides(2)});
  dispatch_storage(output.dtype(), [&]<class T>() {
    const int64_t steps[] = {rows.step(0), rows.step(1), rows.step(2)};
    const int64_t length = rows.length();
    T* y = storage<T>(output);
    do {
      const bool* condition = call.input(0).data<bool>() + rows.offset(0);
      const T* if_true = storage<T>(call.input(1)) + rows.offset(1);
      const T* if_false = storage<T>(call.input(2)) + rows.offset(2);
      for (int64_t i = 0; i < length; ++i) {
        *y++ = condition[i * steps[0]] ? if_true[i * steps[1]] : if_false[i * steps[2]];
      }
    } while (rows.next());
  });
}

}  // namespace

void register_logic(OpRegistry& ops) {
  const auto equal = [](const auto& a, const auto& b) { return a == b; };
  ops.add("Equal", comparison<symbolic::equal>(1, kNumbers | kBool | TypeList<std::string>(), equal));
  ops.add("Less", comparison<symbolic::less>(1, kNumbers, [](auto a, auto b) { return a < b; }));
  ops.add("Greater", comparison<symbolic::greater>(1, kNumbers, [](auto a, auto b) { return a > b; }));
  ops.add("LessOrEqual", comparison<symbolic::less_or_equal>(12, kNumbers, [](auto a, auto b) { return a <= b; }));
  ops.add("GreaterOrEqual",
          comparison<symbolic::greater_or_equal>(12, kNumbers, [](auto a, auto b) { return a >= b; }));

  ops.add("And", comparison<symbolic::minimum>(1, kBool, [](bool a, bool b) { return a && b; }));
  ops.add("Or", comparison<symbolic::maximum>(1, kBool, [](bool a, bool b) { return a || b; }));
  ops.add("Xor", binary(1, kBool, [](bool a, bool b) { return a != b; }));
  ops.add("Not",
          {.shapes = not_shapes, .compute = [](Call& call) { map_elements(call, kBool, [](bool x) { return !x; }); }});
  ops.add("Where", {.since = 9,
                    .inputs = {3},
                    .types = [](Inference& node) { node.set_dtype(0, node.dtype(1)); },
                    .shapes = where_shapes,
                    .compute = where});
}

}  // namespace tenspeed
