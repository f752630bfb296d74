// That the rules keep what the passes need to know about symbolic sizes. test_shape_rules.py checks that it is true.

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "ops/inference.h"

namespace tenspeed {
namespace {

TypeInfo floats(Dims dims) { return {DType::Float32, std::move(dims)}; }
TypeInfo list(const Dims& contents) { return {DType::Int64, Dims{std::ssize(contents)}, contents}; }
TypeInfo scalar(const Dim& value) { return {DType::Int64, Dims{}, Dims{value}}; }

TypeInfo infer(std::string type, const std::vector<TypeInfo>& types, decltype(Operation::attributes) attributes = {}) {
  const Operation operation{"", std::move(type), 21, std::move(attributes)};
  std::vector<Inference::Input> inputs;
  inputs.reserve(types.size());
  for (const TypeInfo& input : types) inputs.push_back({&input});
  TypeInfo output;
  Inference(operation, inputs, {&output, 1}).apply(schema_of(operation));
  return output;
}

class SymbolicRules : public testing::Test {
 protected:
  const Dim batch = Dim::size_symbol(1);
  const Dim length = Dim::size_symbol(2);
  const TypeInfo hidden = floats({batch, length, 768});
};

TEST_F(SymbolicRules, ReshapeCancelsSymbols) {
  EXPECT_TRUE(infer("Reshape", {hidden, list({batch, length, -1, 64})}).dims == (Dims{batch, length, 12, 64}));
  EXPECT_TRUE(infer("Reshape", {hidden, list({0, -1})}).dims == (Dims{batch, length * 768}));
  EXPECT_TRUE(infer("Reshape", {hidden, list({-1, 768})}).dims == (Dims{batch * length, 768}));
}

TEST_F(SymbolicRules, ReshapeDistrustsASizeThatMayCopyAnother) {
  const std::vector inputs{hidden, list({length, batch, 768})};
  EXPECT_FALSE(infer("Reshape", inputs).dims == (Dims{length, batch, 768}));
  EXPECT_TRUE(infer("Reshape", inputs).dims == infer("Reshape", inputs).dims);
  EXPECT_TRUE(infer("Reshape", inputs, {{"allowzero", int64_t{1}}}).dims == (Dims{length, batch, 768}));
}

TEST_F(SymbolicRules, SliceToTheEndAndRangeKeepTheSize) {
  EXPECT_TRUE(infer("Slice", {hidden, list({0}), list({INT64_MAX}), list({1})}).dims == hidden.dims);
  EXPECT_TRUE(infer("Range", {scalar(0), scalar(length), scalar(1)}).dims == Dims{length});
}

TEST_F(SymbolicRules, TheMinusOneIdiomOfExpandResolves) {
  const TypeInfo target = list({batch, -1, length});
  const TypeInfo keeps = infer("Equal", {target, scalar(-1)});
  const TypeInfo shape = infer("Where", {keeps, scalar(1), target});
  EXPECT_TRUE(infer("Expand", {floats({5, 1}), shape}).dims == (Dims{batch, 5, length}));
}

TEST_F(SymbolicRules, ContentsFollowShapeArithmetic) {
  const TypeInfo leading = infer("Slice", {infer("Shape", {hidden}), list({0}), list({-1})});
  EXPECT_TRUE(infer("ReduceProd", {leading}).contents == Dims{batch * length});
  EXPECT_TRUE(infer("Gather", {leading, scalar(-1)}).contents == Dims{length});
  EXPECT_TRUE(infer("Div", {list({length * 6, -7}), scalar(2)}).contents == (Dims{length * 3, -3}));
}

TEST_F(SymbolicRules, WhatWouldFailOrWrapIsUnknown) {
  EXPECT_TRUE(infer("Mod", {scalar(5), scalar(0)}).contents.value()[0].is_unknown());
  EXPECT_TRUE(infer("Add", {scalar(INT64_MAX), scalar(1)}).contents.value()[0].is_unknown());
  EXPECT_TRUE(infer("Cast", {scalar(int64_t{1} << 32)}, {{"to", int64_t{6}}}).contents.value()[0].is_unknown());
}

}  // namespace
}  // namespace tenspeed
