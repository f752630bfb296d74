// Prints docs/operators.md.

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>

#include "ops/registry.h"

namespace {

constexpr std::string_view kIntroduction = R"(# Operators

These are the operators that Tenspeed runs, each with the first opset of its domain in which it is accepted. Every later
version is accepted too. `tenspeed info MODEL` names those that a model needs and this page lacks, and
[operator-semantics.md](operator-semantics.md) describes edge cases and unsupported options.

The page is generated from the registry: `build/release/tests/list_operators > docs/operators.md`.
)";

class Listing : public tenspeed::OpRegistry {
 public:
  void add(std::string_view name, const tenspeed::Schema& schema) final {
    auto& operators = domains_[schema.domain.empty() ? "ai.onnx" : schema.domain];
    int64_t& first = operators.try_emplace(name, schema.since).first->second;
    first = std::min(first, schema.since);
  }

  std::string page() const {
    std::string text(kIntroduction);
    for (const auto& [domain, operators] : domains_) {
      text += tenspeed::format("\n## {}\n\n| Operator | From opset |\n|---|---|\n", domain);
      for (const auto& [name, since] : operators) text += tenspeed::format("| {} | {} |\n", name, since);
    }
    return text;
  }

 private:
  std::map<std::string_view, std::map<std::string_view, int64_t>> domains_;
};

}  // namespace

int main() {
  Listing listing;
  tenspeed::register_all_operators(listing);
  return std::fputs(listing.page().c_str(), stdout) < 0 ? 1 : 0;
}
