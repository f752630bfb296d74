#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenspeed/dtype.h"
#include "tenspeed/report.h"

namespace tenspeed::diagnose {

/// A graph to look at, with its subgraphs' nodes among its own. Each node comes after those that it reads.
struct GraphView {
  enum class Kind : uint8_t { Input, Overridable, Output, Operator, Fused, Copy };
  static constexpr int kConstant = -1;

  struct Operand {
    std::string name;  ///< empty after optimisation
    std::string type;  ///< with the shape that it has for these inputs, as far as that is known
    int from = kConstant;
  };
  struct Node {
    Kind kind = Kind::Operator;
    std::string name;  ///< no other operator has it
    std::string op;
    std::string scope;  ///< the node whose subgraph it is in, if any
    std::vector<std::string> attributes;
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;

    // After optimisation.
    std::string provider;
    std::string kernel;
    std::vector<Report::Refusal> refusals;
    std::vector<int> sources;  ///< the nodes that it stands for in the graph before

    bool is_port() const { return kind < Kind::Operator; }
  };

  size_t operator_count() const;

  std::vector<Node> nodes;
};

/// The bytes of the tensors and workspaces that are in use. Weights and inputs are not among them.
struct HeldBytes {
  int64_t host = 0;
  int64_t device = 0;

  int64_t total() const { return host + device; }
};

/// One kernel's work for one node, over a whole run.
struct TimedStep {
  enum class Role : uint8_t {
    Kernel,
    Body,  ///< in place of a kernel that is missing or declined the shapes
    LayoutCopy,
    Transfer,
  };

  int node = 0;  ///< in the graph after
  Role role = Role::Kernel;
  std::string op;
  std::string provider;
  std::string kernel;
  DType dtype = DType::Undefined;  ///< of its first input
  int64_t calls = 0;
  double seconds = 0;  ///< the median over the runs
  double flops = 0;
  double bytes = 0;  ///< of its inputs and outputs
  double weight_bytes = 0;
  HeldBytes held;

  bool multiplies_integers() const { return flops > 0 && is_integer(dtype); }
};

/// The best rates that were measured on a provider. One that was not is zero.
struct Peaks {
  std::string provider;
  double flops_per_second = 0;
  double integer_ops_per_second = 0;
  double memory_bytes_per_second = 0;
  double cache_bytes_per_second = 0;
};

/// The most that a matrix step could do, were its operands read from memory once.
struct Roof {
  double flops_per_second = 0;  ///< zero if it is not known
  bool is_memory = false;
};

struct MissedFusion {
  std::string pass;
  std::string reason;
  std::vector<int> sources;  ///< in the graph before
  std::vector<int> nodes;    ///< in the graph after
};

struct Finding {
  std::string kind;
  double share = 0;  ///< of the steps' time
  std::string text;
  std::string advice;
  std::vector<int> nodes;  ///< in the graph after, the slowest first
};

struct Explanation {
  double step_seconds() const;
  Roof roof_of(const TimedStep& step) const;

  std::string model;
  Report report;
  int64_t weight_bytes = 0;
  GraphView before;
  GraphView after;
  int64_t runs = 0;
  double latency = 0;                ///< the median, in runs whose steps were not timed
  double fastest_latency = 0;        ///< of those runs
  double processor_share = 1;        ///< the process's processor time over the time that passed during the runs
  double share_outside_kernels = 1;  ///< the least in the runs whose steps were timed
  bool work_varies = false;          ///< from run to run
  std::vector<TimedStep> steps;
  std::vector<Peaks> peaks;
  std::vector<MissedFusion> near_misses;
  std::vector<Finding> findings;
};

/// As docs/diagnosing.md describes it. `page` is the path that the page was written to, or empty.
std::string to_json(const Explanation& explanation, std::string_view page);
/// The same with both graphs, as the page reads it.
std::string to_json_with_graphs(const Explanation& explanation);

}  // namespace tenspeed::diagnose
