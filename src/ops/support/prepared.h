#pragma once

// What a kernel derives from its attributes alone, such as linked trees or an index, built once for each loaded node.
// It is kept in a slot that the node's private copy of its Operation carries as a hidden attribute.

#include <memory>

#include "graph/operation.h"

namespace tenspeed {

/// Adds an empty slot, if the operator has a use for one. The attributes must not change afterwards.
Operation with_prepared_slot(Operation operation);

namespace detail {
using Prepare = std::shared_ptr<const void> (*)(const Operation&);
std::shared_ptr<const void> prepare_once(const Operation& operation, Prepare prepare);
}  // namespace detail

/// `T(operation)`: from the slot, or built anew without one. An operator asks for one type only, which may point into
/// the operation. Threads may ask at once.
template <class T>
std::shared_ptr<const T> prepared(const Operation& operation) {
  return std::static_pointer_cast<const T>(detail::prepare_once(
      operation, [](const Operation& op) -> std::shared_ptr<const void> { return std::make_shared<T>(op); }));
}

}  // namespace tenspeed
