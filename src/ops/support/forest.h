#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/operation.h"

namespace tenspeed {

/// The trees of a TreeEnsemble, TreeEnsembleRegressor or TreeEnsembleClassifier, linked and checked.
class Forest {
 public:
  /// In the order of TreeEnsemble's numbers.
  enum class Aggregate : uint8_t { Average, Sum, Min, Max };

  /// Throws if the attributes are inconsistent, or a path never reaches a leaf.
  explicit Forest(const Operation& operation);

  /// The number of targets or classes.
  static int64_t width_of(const Operation& operation);

  /// The aggregated weights for each row of a matrix or for a vector, as float64 [rows, width].
  Tensor score(const Tensor& samples, Aggregate aggregate) const;

  /// The target of all the weights, or -1 if they have several.
  int64_t sole_target() const { return sole_target_; }
  bool has_negative_weight() const { return has_negative_weight_; }

 private:
  /// A leaf leads to itself, so that walks of different lengths can go in step.
  struct Node {
    double threshold = 0;
    uint32_t feature = 0;
    uint32_t next[2] = {};  ///< if the test fails, and if it holds
    uint8_t holds_for = 0;  ///< a bit for each outcome of the comparison
    bool is_leaf = true;
    bool tests_membership = false;
  };
  struct Weight {
    uint32_t node;
    int64_t target;
    double value;
  };

  void read_numbered_nodes(const Operation& operation);
  void read_listed_nodes(const Operation& operation);
  void set_branch(size_t node, size_t mode, int64_t feature, double threshold, bool takes_missing);
  void index_weights();
  void require_no_cycle() const;
  bool holds(uint32_t node, double x) const;
  template <class T, class Test>
  void find_leaves(const T* samples, int64_t features, int64_t rows, std::span<const uint32_t> roots, uint32_t* leaves,
                   Test test) const;
  template <class T>
  void score_rows(const T* samples, int64_t features, int64_t rows, Aggregate aggregate, double* scores) const;

  int64_t width_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> roots_;
  std::vector<Weight> weights_;                       // by node
  std::vector<uint32_t> first_weight_;                // for each node, and then the end
  std::vector<std::pair<uint32_t, double>> members_;  // of each node's set, sorted
  int64_t highest_feature_ = 0;
  int64_t sole_target_ = -1;
  bool has_negative_weight_ = false;
  bool tests_only_at_most_ = true;
  bool routes_missing_ = false;  // some test holds for NaN
};

}  // namespace tenspeed
