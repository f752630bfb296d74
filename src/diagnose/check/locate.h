#pragma once

#include <memory>
#include <set>

#include "diagnose/check/record.h"

namespace tenspeed::diagnose {

/// The fewest nodes that go wrong although they are fed the right inputs.
struct Fault {
  Trial trial;
  Outcome outcome;
  size_t output = 0;        ///< the wrong one
  std::string within = {};  ///< the If, Loop or Scan whose subgraph they are in, if any
};

/// Looks for the first fault in ever smaller pieces of a graph, and only in those that disagree. Small pieces are
/// judged first, since drift that a large one magnifies could hide a fault.
class Locator {
 public:
  /// The trial must outlive this. `tick` is called now and then, and what it throws ends the work.
  Locator(Trial& whole, std::function<void()> tick) : whole_(whole), tick_(std::move(tick)) {}

  std::optional<Fault> find(const SessionOptions& options);
  /// After `find`: the node at which the error first passed the tolerance by drift, if it did.
  const std::string& magnifier() const { return magnifier_; }

  /// Made when it is first needed.
  const Record& record();

 private:
  using Span = std::pair<size_t, size_t>;  // the first node of the backbone, and how many

  std::optional<Fault> search(Span span, const SessionOptions& options);
  std::optional<Fault> search_subgraphs(const Trial& alone, const SessionOptions& options);
  const Node& first_to_disagree(Span span, const SessionOptions& options);
  void note_fusions(const Report& report);
  /// With those that they are fused with: cut apart, they would run kernels that the model does not.
  NodeList nodes_in(Span span);

  Trial& whole_;
  std::function<void()> tick_;
  std::unique_ptr<Record> record_;
  std::vector<std::vector<size_t>> fused_with_;  // by place in the backbone
  std::map<NodeList, Trial> pieces_;             // they keep their drift for the next options
  std::set<NodeList> searched_;
  std::string magnifier_;
};

/// Whether a fault could leave the outputs as they are, because they are labels, or nothing was detected.
bool may_hide_faults(const Values& outputs);

}  // namespace tenspeed::diagnose
