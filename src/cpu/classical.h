#pragma once

#include <memory>
#include <span>

#include "cpu/kernels/kernels.h"
#include "graph/operation.h"
#include "tenspeed/value.h"

namespace tenspeed::cpu {

/// An operator of ai.onnx.ml whose every row of results depends on one row of samples alone.
class RowModel {
 public:
  virtual ~RowModel() = default;

  /// The operator's rule has checked the shapes. Threads may call this at once.
  virtual void predict(const Value& samples, std::span<Value> results) const = 0;
};

/// LinearRegressor or LinearClassifier for float32 samples. Null if its attributes are unusual or invalid.
std::unique_ptr<RowModel> make_linear_model(const Operation& operation, const Kernels& kernels);

}  // namespace tenspeed::cpu
