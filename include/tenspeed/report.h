#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenspeed {

/// What a session made of its model: where each node runs, and why.
struct Report {
  struct Provider {
    std::string name;
    bool available = true;
    std::string reason;  ///< why it was passed over
  };
  struct Refusal {
    std::string provider;
    std::string reason;
  };
  /// A node of the optimised graph or of one of its subgraphs.
  struct Node {
    std::string name;
    std::string op;
    std::string provider;
    std::string kernel;
    std::vector<std::string> sources;  ///< the model's nodes that were merged into this one
    std::vector<Refusal> refusals;     ///< one for each provider earlier in the list
  };
  /// A transfer between the memories of two providers.
  struct Copy {
    std::string value;
    std::string from;
    std::string to;
  };
  struct Pass {
    std::string name;
    int64_t rewrites = 0;
  };
  struct Cache {
    /// "off", "hit", "miss" (an entry was written) or "failed" (none could be).
    std::string status = "off";
    std::string reason;  ///< why it was no hit
    std::string path;    ///< of the entry
  };
  /// What the engine builder kept for one step.
  struct Choice {
    std::string node;
    std::string kernel;
    double seconds = 0;
  };
  /// All is empty unless a provider on a GPU is in use.
  struct Gpu {
    std::string device;     ///< its name
    std::string precision;  ///< of float32 models: "fp32", "tf32" or "fp16"
    std::string builder;    ///< who built the engine, if there is one
    Cache engine_cache;
    Cache timing_cache;
    std::vector<Choice> choices;
  };

  std::string instruction_set;
  std::string precision = "fp32";  ///< that the CPU's matrix products use
  std::string precision_reason;    ///< why it is not the one that was asked for
  int threads = 1;
  std::vector<Provider> providers;  ///< all that were asked for, in order, and the CPU
  std::vector<Pass> passes;
  std::vector<Node> nodes;
  std::vector<Copy> copies;
  Cache cache;
  Gpu gpu;
};

/// A JSON object with the fields above as its keys.
std::string to_json(const Report& report);

}  // namespace tenspeed
