#include "ops/support/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "core/convert.h"
#include "ops/dispatch.h"
#include "ops/support/classical.h"

namespace tenspeed {
namespace {

// The outcomes of comparing x with a threshold, as bit `(x <= t) + 2 * (x >= t)`.
constexpr uint8_t kMissing = 1;
constexpr uint8_t kLess = 2;
constexpr uint8_t kGreater = 4;
constexpr uint8_t kEqual = 8;

// In the order of TreeEnsemble's numbers, which end with the test of membership.
constexpr std::array<std::string_view, 6> kModeNames{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                     "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr std::array<uint8_t, 7> kModeOutcomes{
    kLess | kEqual, kLess, kGreater | kEqual, kGreater, kEqual, kLess | kGreater | kMissing, kEqual};
constexpr size_t kMembership = 6;

constexpr size_t kMostEntries = std::numeric_limits<int32_t>::max();

std::span<const int64_t> ints_of(const Operation& op, std::string_view name, size_t length) {
  require_length(name, op.get_ints(name).size(), static_cast<int64_t>(length));
  return op.get_ints(name);
}

Tensor doubles_of(const Operation& op, std::initializer_list<std::string_view> names, size_t length) {
  const Tensor list = optional_list(op, names);
  require_length(*names.begin(), list.size(), static_cast<int64_t>(length));
  return length > 0 ? convert(list, DType::Float64) : Tensor(DType::Float64, {0});
}

std::span<const int64_t> missing_value_flags(const Operation& op, size_t length) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return op.get_ints(kName).empty() ? std::span<const int64_t>() : ints_of(op, kName, length);
}

}  // namespace

int64_t Forest::width_of(const Operation& operation) {
  if (operation.type == "TreeEnsembleClassifier") return class_labels(operation).size();
  const int64_t targets = operation.get_int("n_targets");
  require(targets > 0, "n_targets must be positive, got {}", targets);
  return targets;
}

Forest::Forest(const Operation& operation) : width_(width_of(operation)) {
  if (operation.type == "TreeEnsemble") {
    read_listed_nodes(operation);
  } else {
    read_numbered_nodes(operation);
  }
  require(std::max(nodes_.size(), weights_.size()) <= kMostEntries, "there are over {} nodes or weights", kMostEntries);
  require_no_cycle();
  index_weights();
}

void Forest::set_branch(size_t node, size_t mode, int64_t feature, double threshold, bool takes_missing) {
  require(feature >= 0 && feature <= static_cast<int64_t>(kMostEntries), "feature {} is out of range", feature);
  // x < t is x <= the number just below t, which is the test that has a fast walk.
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  if (kModeOutcomes[mode] == kLess && threshold > kLowest) {
    threshold = std::nextafter(threshold, kLowest);
    mode = 0;
  }
  nodes_[node] = {.threshold = threshold,
                  .feature = static_cast<uint32_t>(feature),
                  .holds_for = static_cast<uint8_t>(kModeOutcomes[mode] | (takes_missing ? kMissing : 0)),
                  .is_leaf = false,
                  .tests_membership = mode == kMembership};
  highest_feature_ = std::max(highest_feature_, feature);
  if (mode != 0 || std::isnan(threshold)) tests_only_at_most_ = false;
  if (takes_missing) routes_missing_ = true;
}

// The older form: nodes and weights name their tree and node by number, and a tree's first node is its root.
void Forest::read_numbered_nodes(const Operation& op) {
  const std::span<const std::string> modes = op.get_strings("nodes_modes");
  const size_t count = modes.size();
  const auto trees = ints_of(op, "nodes_treeids", count);
  const auto ids = ints_of(op, "nodes_nodeids", count);
  const auto features = ints_of(op, "nodes_featureids", count);
  const std::array children{ints_of(op, "nodes_falsenodeids", count), ints_of(op, "nodes_truenodeids", count)};
  const auto takes_missing = missing_value_flags(op, count);
  const Tensor thresholds = doubles_of(op, {"nodes_values", "nodes_values_as_tensor"}, count);

  std::map<int64_t, std::map<int64_t, uint32_t>> positions;
  for (uint32_t i = 0; i < count; ++i) {
    auto& tree = positions[trees[i]];
    if (tree.empty()) roots_.push_back(i);
    require(tree.emplace(ids[i], i).second, "tree {} has two nodes numbered {}", trees[i], ids[i]);
  }
  const auto position_of = [&](int64_t tree, int64_t id) {
    const auto found = positions[tree].find(id);
    require(found != positions[tree].end(), "tree {} has no node {}", tree, id);
    return found->second;
  };
  nodes_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const size_t mode = std::ranges::find(kModeNames, modes[i]) - kModeNames.begin();
    require(mode < kModeNames.size(), "'{}' is not a node mode", modes[i]);
    set_branch(i, mode, features[i], thresholds.data<double>()[i], !takes_missing.empty() && takes_missing[i] != 0);
    for (const size_t side : {0, 1}) nodes_[i].next[side] = position_of(trees[i], children[side][i]);
  }

  const std::string prefix = op.type == "TreeEnsembleClassifier" ? "class_" : "target_";
  const auto targets = op.get_ints(prefix + "ids");
  const auto leaf_trees = ints_of(op, prefix + "treeids", targets.size());
  const auto leaves = ints_of(op, prefix + "nodeids", targets.size());
  const Tensor values = doubles_of(op, {prefix + "weights", prefix + "weights_as_tensor"}, targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    weights_.push_back({position_of(leaf_trees[i], leaves[i]), targets[i], values.data<double>()[i]});
  }
}

// The newer form: branches and leaves are two lists, which refer to each other by position.
void Forest::read_listed_nodes(const Operation& op) {
  const auto features = op.get_ints("nodes_featureids");
  const auto targets = op.get_ints("leaf_targetids");
  const size_t count = features.size();
  const std::array children{ints_of(op, "nodes_falsenodeids", count), ints_of(op, "nodes_truenodeids", count)};
  const std::array are_leaves{ints_of(op, "nodes_falseleafs", count), ints_of(op, "nodes_trueleafs", count)};
  const auto takes_missing = missing_value_flags(op, count);
  const Tensor modes = doubles_of(op, {"nodes_modes"}, count);
  const Tensor thresholds = doubles_of(op, {"nodes_splits"}, count);
  const Tensor values = doubles_of(op, {"leaf_weights"}, targets.size());
  const Tensor sets = optional_list(op, {"membership_values"});
  const auto position_of = [&](int64_t id, bool is_leaf) {
    const auto size = static_cast<int64_t>(is_leaf ? targets.size() : count);
    require(id >= 0 && id < size, "{} {} is not among the {}", is_leaf ? "leaf" : "node", id, size);
    return static_cast<uint32_t>(is_leaf ? count + id : id);
  };

  nodes_.resize(count + targets.size());
  int64_t next_member = 0;
  for (uint32_t i = 0; i < count; ++i) {
    const int64_t mode = int_at(modes, i);
    require(mode >= 0 && mode < std::ssize(kModeOutcomes), "{} is not a node mode", mode);
    set_branch(i, mode, features[i], thresholds.data<double>()[i], !takes_missing.empty() && takes_missing[i] != 0);
    for (const size_t side : {0, 1}) nodes_[i].next[side] = position_of(children[side][i], are_leaves[side][i] != 0);
    if (!nodes_[i].tests_membership) continue;
    require(next_member < sets.size(), "membership_values has no set for node {}", i);
    // NaN ends a set.
    for (; next_member < sets.size() && !std::isnan(double_at(sets, next_member)); ++next_member) {
      members_.emplace_back(i, double_at(sets, next_member));
    }
    ++next_member;
  }
  std::ranges::sort(members_);
  for (const int64_t root : op.get_ints("tree_roots")) roots_.push_back(position_of(root, false));
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    weights_.push_back({position_of(i, true), targets[i], values.data<double>()[i]});
  }
}

// Removes the nodes that nothing leads to, until none is left. Branches may share a subtree.
void Forest::require_no_cycle() const {
  std::vector<uint32_t> parents(nodes_.size());
  for (const Node& node : nodes_) {
    for (const uint32_t child : node.next) parents[child] += node.is_leaf ? 0 : 1;
  }
  std::vector<uint32_t> removed;
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    if (parents[i] == 0) removed.push_back(i);
  }
  for (size_t i = 0; i < removed.size(); ++i) {
    const Node& node = nodes_[removed[i]];
    for (const uint32_t child : node.next) {
      if (!node.is_leaf && --parents[child] == 0) removed.push_back(child);
    }
  }
  require(removed.size() == nodes_.size(), "the branches of a tree form a cycle");
}

void Forest::index_weights() {
  std::ranges::stable_sort(weights_, {}, &Weight::node);
  first_weight_.resize(nodes_.size() + 1);
  if (!weights_.empty()) sole_target_ = weights_[0].target;
  for (const Weight& weight : weights_) {
    require(weight.target >= 0 && weight.target < width_, "target {} is not among the {}", weight.target, width_);
    ++first_weight_[weight.node + 1];
    if (weight.target != sole_target_) sole_target_ = -1;
    if (weight.value < 0) has_negative_weight_ = true;
  }
  std::partial_sum(first_weight_.begin(), first_weight_.end(), first_weight_.begin());
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].is_leaf) nodes_[i].next[0] = nodes_[i].next[1] = i;
  }
}

inline bool Forest::holds(uint32_t node, double x) const {
  const Node& branch = nodes_[node];
  if (branch.tests_membership && !std::isnan(x)) [[unlikely]] {
    return std::ranges::binary_search(members_, std::pair(node, x));
  }
  return (branch.holds_for >> (int{x <= branch.threshold} + 2 * int{x >= branch.threshold}) & 1) != 0;
}

// A step depends on the one before and cannot be predicted, so several walks go in step, without branches. The leaves
// come tree by tree, and `leaves` has room for a whole last group.
template <class T, class Test>
void Forest::find_leaves(const T* samples, int64_t features, int64_t rows, std::span<const uint32_t> roots,
                         uint32_t* leaves, Test test) const {
  constexpr size_t kWalks = 8;
  const Node* nodes = nodes_.data();
  int64_t row = 0;
  for (size_t tree = 0; tree < roots.size(); leaves += kWalks) {
    std::array<uint32_t, kWalks> at{};
    std::array<const T*, kWalks> sample{};
    for (size_t walk = 0; walk < kWalks; ++walk) {
      at[walk] = roots[std::min(tree, roots.size() - 1)];
      sample[walk] = samples + row * features;
      if (++row < rows) continue;
      row = 0;
      ++tree;
    }
    for (bool arrived = false; !arrived;) {
      arrived = true;
      for (size_t walk = 0; walk < kWalks; ++walk) {
        const Node& node = nodes[at[walk]];
        at[walk] = node.next[test(at[walk], sample[walk][node.feature]) ? 1 : 0];
        arrived &= nodes[at[walk]].is_leaf;
      }
    }
    std::ranges::copy(at, leaves);
  }
}

template <class T>
void Forest::score_rows(const T* samples, int64_t features, int64_t rows, Aggregate aggregate, double* scores) const {
  // A tree serves a block of rows while it is in the cache. With few rows, many trees fill the block.
  constexpr int64_t kBlock = 1024;
  std::array<uint32_t, kBlock> leaves;  // NOLINT(*-member-init): written before it is read
  for (int64_t first_row = 0; first_row < rows; first_row += kBlock) {
    const int64_t count = std::min(kBlock, rows - first_row);
    const T* block = samples + first_row * features;
    const bool is_plain = tests_only_at_most_ && (!routes_missing_ || std::none_of(block, block + count * features,
                                                                                   [](T x) { return std::isnan(x); }));
    for (std::span<const uint32_t> rest = roots_; !rest.empty();) {
      const auto roots = rest.first(std::min<size_t>(rest.size(), kBlock / count));
      rest = rest.subspan(roots.size());
      if (is_plain) {
        find_leaves(block, features, count, roots, leaves.data(),
                    [nodes = nodes_.data()](uint32_t node, double x) { return x <= nodes[node].threshold; });
      } else {
        find_leaves(block, features, count, roots, leaves.data(),
                    [&](uint32_t node, double x) { return holds(node, x); });
      }
      const auto gather = [&](auto combine) {
        const uint32_t* leaf = leaves.data();
        for (size_t tree = 0; tree < roots.size(); ++tree) {
          for (int64_t row = first_row; row < first_row + count; ++row, ++leaf) {
            for (uint32_t i = first_weight_[*leaf]; i < first_weight_[*leaf + 1]; ++i) {
              double& score = scores[row * width_ + weights_[i].target];
              score = combine(score, weights_[i].value);
            }
          }
        }
      };
      if (aggregate == Aggregate::Min || aggregate == Aggregate::Max) {
        gather([&](double a, double b) { return aggregate == Aggregate::Min ? std::fmin(a, b) : std::fmax(a, b); });
      } else {
        gather(std::plus<>());
      }
    }
  }
}

Tensor Forest::score(const Tensor& samples, Aggregate aggregate) const {
  const int64_t features = samples.shape().back();
  const int64_t rows = samples.rank() == 2 ? samples.shape()[0] : 1;
  require(highest_feature_ < features, "the trees read feature {}, but the input has {}", highest_feature_, features);
  const bool is_extreme = aggregate == Aggregate::Min || aggregate == Aggregate::Max;
  Tensor scores(DType::Float64, {rows, width_});
  std::ranges::fill(scores.span<double>(), is_extreme ? std::numeric_limits<double>::quiet_NaN() : 0);
  const Tensor x = convert(samples, samples.dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  dispatch(kFloats, x.dtype(),
           [&]<class T>() { score_rows(x.data<T>(), features, rows, aggregate, scores.data<double>()); });
  for (double& score : scores.span<double>()) {
    if (is_extreme && std::isnan(score)) score = 0;  // no leaf had a weight for this target
    if (aggregate == Aggregate::Average && !roots_.empty()) score /= static_cast<double>(roots_.size());
  }
  return scores;
}

}  // namespace tenspeed
