#pragma once

#include <optional>
#include <string>

#include "graph/dim.h"
#include "tenspeed/model_info.h"
#include "tenspeed/value.h"

namespace tenspeed {

/// Integer and bool tensors of rank 0 or 1 with at most this many elements have their contents tracked.
constexpr int64_t kMostTrackedElements = 16;

/// What is known about a value. Everything here holds in every run that succeeds.
struct TypeInfo {
  DType dtype = DType::Undefined;  ///< Undefined where it is unknown, or the value may not be a tensor
  std::optional<Dims> dims = {};
  std::optional<Dims> contents = {};
};

/// Without the contents.
TypeInfo type_of(const Value& value);

/// What a check of the feed against the declaration guarantees: the type, the rank and the fixed sizes.
TypeInfo type_of(const DeclaredType& declared);

std::string to_string(const TypeInfo& type);

}  // namespace tenspeed
