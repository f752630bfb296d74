#include <algorithm>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/prepared.h"
#include "ops/support/regex.h"

namespace tenspeed {
namespace {

struct Pattern : Regex {
  explicit Pattern(const Operation& op) : Regex(op.get_string("pattern")) {}
};

void match_shapes(Inference& node) {
  expect_dtype(node, 0, "the input", {DType::String});
  same_dims_as_input(node);
}

void match(Call& call) {
  const auto pattern = prepared<Pattern>(call.op);
  std::ranges::transform(call.input(0).span<std::string>(), call.output().data<bool>(),
                         [&](const std::string& text) { return pattern->matches_all_of(text); });
}

}  // namespace

void register_regex_full_match(OpRegistry& ops) {
  ops.add("RegexFullMatch", {.since = 20,
                             .attributes = "pattern",
                             .types = outputs_are<DType::Bool>,
                             .shapes = match_shapes,
                             .compute = match});
}

}  // namespace tenspeed
