#pragma once

#include <mutex>

#include "core/log.h"
#include "cuda/engine/tuner.h"

namespace tenspeed::cuda {

/// The engine builder's two files. The timing cache holds choices for any model. The engine cache holds one model's
/// choices and compiled kernels. Both are safe to delete.
class Caches {
 public:
  /// Reads the files that the options name, and gives what they hold to the tuner and the compiler.
  Caches(CudaDevice& device, Tuner& tuner, const Graph& graph, Logger logger);

  /// Writes those that lack something. It never throws, and does not try again where it has failed.
  void save();
  void describe(Report::Gpu& report) const;

 private:
  struct Contents {
    Choices choices;
    std::map<std::string, std::string> kernels;
  };

  /// Sets the file's status.
  Contents read(Report::Cache& file) const;
  void write(Report::Cache& file, const Contents& contents) const;

  CudaDevice& device_;
  Tuner& tuner_;
  Logger logger_;
  /// All that a file's contents depend on, and that its name does not.
  std::string versions_;
  mutable std::mutex mutex_;
  Report::Cache engine_;
  Report::Cache timing_;
  Contents in_engine_;  // without the kernels' code
  Choices in_timing_;
};

}  // namespace tenspeed::cuda
