#pragma once

// Values as JSON, with the elements of numeric tensors left in the module's memory.

#include <nlohmann/json.hpp>
#include <string_view>

#include "tenspeed/model_info.h"
#include "tenspeed/value.h"

namespace tenspeed::web {

using Json = nlohmann::json;

/// Of `{address, length}`.
std::string_view bytes_of(const Json& block);

/// Of `{type, dims}` with `strings`, or with a `block` that it borrows.
Tensor tensor_of(const Json& described);

/// A tensor as above, `{items}`, `{keys, values}` or null. The blocks last as long as the value.
Json describe(const Value& value);

/// As an entry of `inputMetadata` in onnxruntime-web.
Json describe(const Port& port);

}  // namespace tenspeed::web
