#pragma once

#include <unordered_set>

#include "graph/constant.h"

namespace tenspeed {

/// While it lives, notes each constant whose `tensor` this thread asks for. The cache leaves out the elements of the
/// weights that only packers read.
class ConstantWatch {
 public:
  ConstantWatch();
  ConstantWatch(const ConstantWatch&) = delete;
  ConstantWatch& operator=(const ConstantWatch&) = delete;
  ~ConstantWatch();

  bool saw(const Constant* constant) const { return seen_.contains(constant); }

 private:
  friend class Constant;

  std::unordered_set<const Constant*> seen_;
};

}  // namespace tenspeed
