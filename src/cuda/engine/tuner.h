#pragma once

#include <functional>
#include <mutex>

#include "cuda/engine/choice.h"
#include "cuda/products/tiles.h"
#include "tenspeed/report.h"

namespace tenspeed::cuda {

/// Chooses among the kernels for a product: by rule, or by timing them where the options ask for that.
class Tuner {
 public:
  /// What a node remembers from one shape to the next.
  struct Step {
    std::string name;
    /// An engine's node is tuned for its first shape alone.
    std::optional<Choice> tuned;
    LastTile last_tile;
  };

  explicit Tuner(CudaDevice& device) : device_(device) {}

  static std::shared_ptr<Step> add_step(const Node& node);
  Launch choose(const Product& product, Step& step);

  /// Choices from earlier sessions, which need no timing.
  void learn(const Choices& choices);
  /// Those that this session has used.
  Choices choices() const;
  std::vector<Report::Choice> report() const;
  /// Of products that were timed.
  size_t trial_count() const;

  /// From now on, `on_progress` hears of each node of an engine that has got its kernel.
  void begin_steps(int64_t count, std::function<void(int64_t done, int64_t total)> on_progress);
  /// Some nodes need no tuning. After this, nothing more is heard.
  void finish_steps();

 private:
  std::vector<Candidate> candidates(const Product& product, Family family, const Search& search) const;
  std::optional<Launch> rebuild(const Product& product, const Choice& choice) const;
  std::pair<Choice, Launch> fastest(const Product& product) const;
  std::pair<Choice, Launch> known_or_fastest(const Product& product);
  Launch by_rule(const Product& product, Step& step) const;

  CudaDevice& device_;
  mutable std::mutex mutex_;
  Choices known_;
  Choices used_;
  std::vector<Report::Choice> report_;
  size_t trial_count_ = 0;
  int64_t step_count_ = 0;
  std::function<void(int64_t, int64_t)> on_progress_;
};

}  // namespace tenspeed::cuda
