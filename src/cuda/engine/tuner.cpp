#include "cuda/engine/tuner.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "cuda/engine/trial.h"
#include "cuda/products/cublas.h"
#include "cuda/products/cudnn.h"

namespace tenspeed::cuda {
namespace {

/// Below this many multiplications a launch costs as much as the arithmetic, so one kernel with the whole epilogue,
/// ready at once, is taken to beat a library's better tiles. The figure is an estimate.
constexpr double kLeastWorkForLibrary = 0.5e9;

/// For each level of trt_builder_optimization_level, how many of a library's suggestions are timed.
constexpr size_t kSuggestions[] = {0, 1, 2, 4, 8, 16};
constexpr int kLeastEffortToCompile = 4;

std::string to_string(const Choice& choice) {
  constexpr std::string_view kNames[] = {"", "cuBLASLt algorithm", "cuDNN fused engine", "cuDNN engine"};
  if (choice.family == Family::Tile) return format("generated tile {}", tile_name(choice.index));
  return format("{} {}", kNames[static_cast<size_t>(choice.family)], choice.index);
}

}  // namespace

std::shared_ptr<Tuner::Step> Tuner::add_step(const Node& node) {
  auto step = std::make_shared<Step>();
  step->name = node.name;
  return step;
}

std::vector<Candidate> Tuner::candidates(const Product& product, Family family, const Search& search) const {
  if (family == Family::Tile) return tile_candidates(device_, product);
  if (family == Family::Cublas) return cublas_candidates(device_, product, search);
  return cudnn_candidates(device_, product, family == Family::CudnnFused, search);
}

std::optional<Launch> Tuner::rebuild(const Product& product, const Choice& choice) const {
  std::vector<Candidate> found = choice.family == Family::Tile
                                     ? tile_candidates(device_, product, choice.index)
                                     : candidates(product, choice.family, {choice.index, 1, true});
  if (found.empty() || found[0].index != choice.index) return std::nullopt;
  return std::move(found[0].launch);
}

std::pair<Choice, Launch> Tuner::fastest(const Product& product) const {
  // Two sessions that timed at once would disturb each other.
  static std::mutex turn;
  const std::lock_guard lock(turn);
  const int effort = device_.options().effort;
  std::vector<std::pair<Choice, Launch>> timed;
  for (const Family family : {Family::Tile, Family::Cublas, Family::CudnnFused, Family::Cudnn}) {
    for (Candidate& candidate : candidates(product, family, {0, kSuggestions[effort], effort >= kLeastEffortToCompile}))
      timed.emplace_back(Choice{family, candidate.index}, std::move(candidate.launch));
  }
  // For tests, and to tell whose fault a wrong answer is.
  if (const char* wanted = std::getenv("TENSPEED_GPU_CANDIDATES")) {
    const auto is_other = [&](const auto& entry) { return !to_string(entry.first).starts_with(wanted); };
    if (!std::ranges::all_of(timed, is_other)) std::erase_if(timed, is_other);
  }
  Trial trial(device_, product);
  // One that cannot be replayed cuts the graph in two.
  constexpr double kSecondsOfLaunch = 5e-6;
  for (auto& [choice, launch] : timed) {
    choice.seconds = trial.seconds(launch).value_or(-1) + (launch.can_be_replayed ? 0 : kSecondsOfLaunch);
  }
  std::erase_if(timed, [](const auto& entry) { return entry.first.seconds < 0; });
  while (!timed.empty()) {
    const auto best = std::ranges::min_element(timed, {}, [](const auto& entry) { return entry.first.seconds; });
    if (trial.is_right(best->second)) return std::move(*best);
    timed.erase(best);
  }
  fail(ErrorCode::EPFail, "no kernel ran and gave the right answer on {}", device_.description());
}

std::pair<Choice, Launch> Tuner::known_or_fastest(const Product& product) {
  const Options& options = device_.options();
  const std::string key = format("{} within {} {} {}", product, options.workspace_limit, options.effort,
                                 may_use_tensor_cores(device_, product.a.dtype));
  if (const auto known = known_.find(key); known != known_.end()) {
    if (std::optional<Launch> launch = rebuild(product, known->second))
      return {used_[key] = known->second, std::move(*launch)};
  }
  std::pair<Choice, Launch> best = fastest(product);
  known_[key] = used_[key] = best.first;
  ++trial_count_;
  return best;
}

Launch Tuner::by_rule(const Product& product, Step& step) const {
  const double work = static_cast<double>(product.c.size()) * static_cast<double>(product.depth());
  const bool is_plain_matmul = !product.convolution && !product.moves() && product.epilogue.activation <= kRelu;
  if (is_plain_matmul || work >= kLeastWorkForLibrary) {
    for (const Family family : {Family::Cublas, Family::CudnnFused, Family::Cudnn}) {
      std::vector<Candidate> found = candidates(product, family, {});
      if (!found.empty()) return std::move(found[0].launch);
    }
  }
  return quickest_tile_launch(device_, product, step.last_tile);
}

Launch Tuner::choose(const Product& product, Step& step) {
  const Options& options = device_.options();
  const bool searches = options.searches_convolutions && (product.convolution || product.is_of_convolution);
  if (!searches && (!options.builds_engine || options.effort == 0)) return by_rule(product, step);
  std::unique_lock lock(mutex_);
  if (searches) return known_or_fastest(product).second;
  if (const std::optional<Choice> tuned = step.tuned) {
    lock.unlock();
    std::optional<Launch> launch = rebuild(product, *tuned);
    return launch ? std::move(*launch) : by_rule(product, step);
  }
  auto [choice, launch] = known_or_fastest(product);
  step.tuned = choice;
  report_.push_back({step.name, to_string(choice), choice.seconds});
  if (on_progress_ && std::ssize(report_) < step_count_) on_progress_(std::ssize(report_), step_count_);
  return launch;
}

void Tuner::begin_steps(int64_t count, std::function<void(int64_t, int64_t)> on_progress) {
  step_count_ = count;
  on_progress_ = std::move(on_progress);
}

void Tuner::finish_steps() {
  const std::lock_guard lock(mutex_);
  if (on_progress_) std::exchange(on_progress_, nullptr)(step_count_, step_count_);
}

void Tuner::learn(const Choices& choices) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, choice] : choices) known_[key] = choice;
}

Choices Tuner::choices() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

std::vector<Report::Choice> Tuner::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

size_t Tuner::trial_count() const {
  const std::lock_guard lock(mutex_);
  return trial_count_;
}

}  // namespace tenspeed::cuda
