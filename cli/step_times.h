#pragma once

#include <span>
#include <string>
#include <vector>

#include "tenspeed/session.h"

namespace tenspeed::cli {

/// The share of one run that a step takes, or all the steps of one operator and kernel.
struct Share {
  std::string node;  ///< empty for a kernel's total
  std::string op;
  std::string kernel;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
};

/// The median time of each step over some runs, in the order that the steps run in.
std::vector<Share> time_steps(const Session& session, std::span<const Feed> feeds, size_t runs);

/// The slowest first.
std::vector<Share> totals_by_kernel(const std::vector<Share>& steps);

/// By the nearest rank, of samples that are sorted and not empty.
double percentile(const std::vector<double>& sorted, size_t percent);

}  // namespace tenspeed::cli
