#pragma once

// A rewrite that has recognised its pattern and still must refuse says why, for `tenspeed explain`.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/format.h"
#include "passes/patch.h"

namespace tenspeed::passes {

struct NearMiss {
  std::string pass;
  std::vector<std::string> nodes;  ///< the names that they have in the model
  std::string reason;              ///< a clause that can follow "because"
};

/// While it lives, notes what the rewrites on this thread refuse. A later rewrite may yet fuse those nodes, and one
/// that visits them again refuses them again.
class NearMissWatch {
 public:
  NearMissWatch();
  NearMissWatch(const NearMissWatch&) = delete;
  NearMissWatch& operator=(const NearMissWatch&) = delete;
  ~NearMissWatch();

  /// Null unless this thread has one.
  static NearMissWatch* current();

  void begin_pass(std::string_view name) { pass_ = name; }
  void add(const Nodes& nodes, std::string reason);
  const std::vector<NearMiss>& misses() const { return misses_; }

 private:
  std::string_view pass_;
  std::vector<NearMiss> misses_;
};

/// For a rewrite to return. The reason is formatted only if somebody watches.
template <class... Args>
std::nullopt_t near_miss(const Nodes& nodes, std::string_view pattern, const Args&... arguments) {
  if (NearMissWatch* watch = NearMissWatch::current()) watch->add(nodes, format(pattern, arguments...));
  return std::nullopt;
}

/// The reason that something besides `nodes` needs the result of one of them.
struct SharedResult {
  const Node& node;
  const Nodes& nodes;
};
std::string to_string(const SharedResult& shared);

inline std::nullopt_t shared_result(const Nodes& nodes, const Node& node) {
  return near_miss(nodes, "{}", SharedResult{node, nodes});
}

inline std::nullopt_t not_float32(const Nodes& nodes, const Edge& result) {
  if (result.type.dtype == DType::Undefined) return near_miss(nodes, "the type of '{}' is not known", result.name);
  return near_miss(nodes, "'{}' is {}, and the fusion is for float32", result.name, result.type.dtype);
}

}  // namespace tenspeed::passes
