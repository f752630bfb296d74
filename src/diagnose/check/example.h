#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "tenspeed/error.h"
#include "tenspeed/options.h"
#include "tenspeed/report.h"

namespace tenspeed::diagnose {

using Values = std::vector<Value>;

/// A model whose types are inferred, and a value for each of its inputs.
struct Example {
  Model model;
  Values inputs;
};

/// The two share their constants and values.
Example copy_example(const Example& example);

/// The outputs of the graph as it is, on plain kernels: the right answers.
Values run_plain(Example example);

/// What some options made of an example.
struct Attempt {
  /// The outputs of several runs, since a plan that is kept or a recording that is replayed may go wrong only later.
  std::vector<Values> runs = {};
  Report report = {};
  std::string failure = {};  ///< the error, if loading or running threw one

  static constexpr int kRuns = 3;
};

Attempt attempt(const Example& example, const SessionOptions& options);

/// What a session with these options would say of its providers and precision. Throws if an option is bad.
Report probe(const SessionOptions& options);

/// Gives a seed to each random operator that has none. Returns whether there was one.
bool fix_seeds(Graph& graph);

/// Visits the nodes of the graph and of its subgraphs.
void visit_nodes(const Graph& graph, const std::function<void(const Node&)>& visit);

}  // namespace tenspeed::diagnose
