#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/program.h"
#include "runtime/provider.h"
#include "tenspeed/report.h"

namespace tenspeed {

/// Turns a graph and its subgraphs into programs, and records in the report where each node and copy went.
class Compiler {
 public:
  /// The providers are in the user's order, and the last is the CPU's.
  Compiler(std::vector<Provider*> providers, bool strict, Report& report);

  /// The graph's types must be inferred. `from_shapes` marks the inputs that are computed from shapes alone.
  Program compile(const Graph& graph, const std::vector<bool>& from_shapes = {});
  /// The same with no copies at its borders: each input is wanted, and each output is left, where the steps use it.
  Program compile_with_open_borders(const Graph& graph);

  const std::vector<Memory>& memories() const { return memories_; }

 private:
  friend class ProgramBuilder;

  /// The constant's elements in that memory. Programs share them.
  std::shared_ptr<const Value> elements_of(const ConstantPtr& constant, MemoryId memory);

  std::vector<Provider*> providers_;
  std::vector<MemoryId> memory_of_provider_;
  std::vector<Memory> memories_;
  std::vector<std::string_view> memory_names_;
  std::vector<std::unique_ptr<Stream>> upload_streams_;  // by memory, once needed
  bool strict_;
  Report& report_;
  std::map<std::pair<ConstantPtr, MemoryId>, std::shared_ptr<const Value>> constants_;
};

}  // namespace tenspeed
