#pragma once

#include <functional>
#include <memory>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// A tensor that is known at load. Its address is its identity: graphs that share a weight share the Constant.
/// Not thread-safe; compiled programs hold the tensor instead.
class Constant {
 public:
  /// Elements that still lie in a file or in the caller's bytes, where they may be misaligned.
  struct Stored {
    const void* bytes = nullptr;
    std::shared_ptr<const void> owner;
    bool outlives_load = false;        ///< true for external data, which stays mapped
    std::function<void()> drop_pages;  ///< gives back the memory; reading again brings it back. May be empty
  };

  explicit Constant(Tensor tensor) : tensor_(std::move(tensor)) {}
  Constant(DType dtype, Shape shape, Stored stored);

  DType dtype() const { return tensor_.dtype(); }
  const Shape& shape() const { return tensor_.shape(); }
  int64_t size() const { return tensor_.size(); }
  size_t byte_size() const { return tensor_.byte_size(); }

  /// Aligned, and good for as long as a copy of it is held. The first call may copy the elements.
  const Tensor& tensor() const;

  /// For packers and writers, which read a weight once: no copy, but perhaps misaligned. Call `done_reading` after.
  const void* bytes() const { return tensor_.raw(); }
  void done_reading() const;

 private:
  mutable Tensor tensor_;
  mutable Stored stored_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

}  // namespace tenspeed
