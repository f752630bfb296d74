#pragma once

#include <memory>

#include "diagnose/check/example.h"
#include "diagnose/progress.h"

namespace tenspeed::diagnose {

/// Where numbers first leave the range of their type.
struct RangeFault {
  Example alone;       ///< the node, with the inputs that it had
  std::string within;  ///< the If, Loop or Scan whose subgraph it is in, if any
  std::string what;    ///< such as "makes a NaN from finite inputs"
  std::string output;  ///< the model's output that this reaches, if any
};

/// Each is null if there is none.
struct RangeFaults {
  std::shared_ptr<RangeFault> nan;             ///< the one that reaches an output, or else the first
  std::shared_ptr<RangeFault> infinity;        ///< one that reaches an output
  std::shared_ptr<RangeFault> overflow;        ///< of a float16 result
  std::shared_ptr<RangeFault> beyond_float16;  ///< a float32 result that float16 could not hold
  Values outputs;
};

/// From one plain run.
RangeFaults find_range_faults(
    const Example& example, const Progress& progress = [](auto...) {});

}  // namespace tenspeed::diagnose
