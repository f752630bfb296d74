#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>

#include "formats/onnx/protos.h"

namespace tenspeed::onnx {

/// A model's local functions. Each is parsed when it is first called, so an unused one costs nothing and cannot fail.
class FunctionTable {
 public:
  explicit FunctionTable(std::span<const std::string_view> messages);

  /// The function to put in the node's place. Null if there is none, or if the engine has the operator itself.
  const FunctionProto* find_to_inline(const NodeProto& node, int64_t opset);

 private:
  struct Entry {
    std::string_view message;
    std::optional<FunctionProto> parsed;
  };

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Entry> entries_;
};

}  // namespace tenspeed::onnx
