#include "runtime/partition.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace tenspeed {
namespace {

class Partitioner {
 public:
  Partitioner(std::span<Node* const> nodes, bool strict) : nodes_(nodes), strict_(strict), placements_(nodes.size()) {
    for (size_t i = 0; i < nodes.size(); ++i) waiting_.push_back(i);
  }

  void offer(Provider& provider, size_t index, bool is_last,
             const std::function<std::string_view(const Node&)>& host_reason) {
    const std::vector<size_t> offered = std::exchange(waiting_, {});
    for (const size_t i : offered) {
      const Node& node = *nodes_[i];
      placements_[i].provider = index;
      if (const std::string_view reason = host_reason(node); !reason.empty()) {
        if (!is_last) pass_on(i, provider, std::string(reason));
        if (!is_last || !node.subgraphs.empty()) continue;
      } else if (is_last && strict_ && index > 0) {
        const Report::Refusal& refusal = placements_[i].refusals.back();
        fail(ErrorCode::EPFail, "{} would fall back to the CPU, which strict mode forbids; {}: {}", node,
             refusal.provider, refusal.reason);
      }
      const std::optional<std::string> reason = provider.refuse(node);
      if (reason && node.body && claims_all(provider, *node.body)) continue;
      if (reason && is_last) fail(ErrorCode::NotImplemented, "{}: {}", node, *reason);
      if (reason) {
        compile_run(provider, is_last);
        pass_on(i, provider, *reason);
      } else {
        run_.push_back(i);
      }
    }
    compile_run(provider, is_last);
    std::ranges::sort(waiting_);
  }

  std::vector<Placement> take() { return std::move(placements_); }

 private:
  static bool claims_all(const Provider& provider, const Graph& body) {
    return std::ranges::none_of(body.nodes(), [&](const Node* node) { return provider.refuse(*node).has_value(); });
  }

  void pass_on(size_t i, const Provider& provider, std::string reason) {
    placements_[i].refusals.push_back({std::string(provider.name()), std::move(reason)});
    waiting_.push_back(i);
  }

  void compile_run(Provider& provider, bool is_last) {
    const std::vector<size_t> run = std::exchange(run_, {});
    if (run.empty()) return;
    std::vector<const Node*> members;
    members.reserve(run.size());
    for (const size_t i : run) members.push_back(nodes_[i]);
    try {
      const std::vector<KernelPtr> kernels = provider.compile(members);
      for (size_t k = 0; k < run.size(); ++k) placements_[run[k]].kernel = kernels.at(k);
    } catch (const std::exception& error) {
      if (is_last) throw;
      if (strict_) {
        fail(ErrorCode::EPFail, "{} failed to compile from {} on, and strict mode forbids falling back: {}",
             provider.name(), *members[0], error.what());
      }
      for (const size_t i : run) pass_on(i, provider, format("failed to compile: {}", error.what()));
    }
  }

  std::span<Node* const> nodes_;
  bool strict_;
  std::vector<Placement> placements_;
  std::vector<size_t> waiting_;
  std::vector<size_t> run_;
};

}  // namespace

std::vector<Placement> partition(std::span<Node* const> nodes, std::span<Provider* const> providers, bool strict,
                                 const std::function<std::string_view(const Node&)>& host_reason) {
  Partitioner partitioner(nodes, strict);
  for (size_t i = 0; i < providers.size(); ++i) {
    partitioner.offer(*providers[i], i, i + 1 == providers.size(), host_reason);
  }
  return partitioner.take();
}

}  // namespace tenspeed
