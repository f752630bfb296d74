#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tenspeed/model_info.h"
#include "tenspeed/tensor.h"

namespace tenspeed::onnx {

/// What the user puts in place of the model's own. Names that the model lacks are passed over, since one set of options
/// may serve several models.
struct Overrides {
  std::map<std::string, int64_t> dimensions_by_name;
  std::map<std::string, int64_t> dimensions_by_denotation;
  std::map<std::string, Tensor> initializers;
};

/// Gives the overridden dimensions of `type`, which was read from the TypeProto `message`, their sizes.
void override_dimensions(const Overrides& overrides, std::string_view message, DeclaredType& type);

}  // namespace tenspeed::onnx
