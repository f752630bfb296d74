#include "diagnose/tune/contender.h"

#include <algorithm>
#include <future>
#include <utility>

#include "core/check.h"
#include "core/resident_memory.h"
#include "core/stopwatch.h"

namespace tenspeed::diagnose::tuning {
namespace {

template <class T>
T median(std::vector<T> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

template <class T>
T median(const std::vector<Figures>& turns, T Figures::*field) {
  std::vector<T> values;
  for (const Figures& turn : turns) values.push_back(turn.*field);
  return median(std::move(values));
}

}  // namespace

double cost_in(Goal goal, const Figures& figures) {
  // Less than this is lost in the heap's own rounding.
  constexpr int64_t kLeastBytes = 1 << 20;
  if (goal == Goal::Memory) return static_cast<double>(std::max(figures.memory_bytes, kLeastBytes));
  return goal == Goal::Latency ? figures.latency_seconds : 1 / figures.items_per_second;
}

Contender::Contender(std::function<Session()> load, Inputs inputs, int64_t items, int callers)
    : load_(std::move(load)), inputs_(std::move(inputs)), items_(items), callers_(callers) {
  reload();
}

void Contender::reload() {
  session_.reset();
  const int64_t bytes_before = resident_bytes();
  const Stopwatch watch;
  session_.emplace(load_());
  run_first();
  load_seconds_ = watch.seconds();
  at_load_ = time_runs(0);
  at_load_.memory_bytes = std::max<int64_t>(resident_bytes() - bytes_before, 0);
}

void Contender::run_first() const try { time_runs(0); } catch (const Error& error) {
  std::vector<std::string> inputs;
  for (const auto& [name, value] : inputs_) inputs.push_back(format("'{}' {}", name, value));
  fail(error.code(), "{}; the inputs were {}, which --shape and --input change", error.what(), join(inputs, ", "));
}

Figures Contender::time_runs(double seconds) const {
  const std::vector<Feed> feeds = as_feeds(inputs_);
  const Stopwatch watch;
  const auto call = [&] {
    std::vector<double> times;
    double now = watch.seconds();
    do {
      session_->run(feeds);
      const double start = std::exchange(now, watch.seconds());
      times.push_back(now - start);
    } while (now < seconds);
    return times;
  };
  std::vector<std::future<std::vector<double>>> others;
  for (int caller = 1; caller < callers_; ++caller) others.push_back(std::async(std::launch::async, call));
  std::vector<double> times = call();
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(times));
  const double items_per_second = static_cast<double>(items_ * std::ssize(times)) / watch.seconds();
  return {median(std::move(times)), items_per_second, at_load_.memory_bytes};
}

double Contender::take_turn(Goal goal, double seconds) {
  if (goal == Goal::Memory) reload();
  return cost_in(goal, turns_.emplace_back(goal == Goal::Memory ? at_load_ : time_runs(seconds)));
}

Figures Contender::figures() const {
  if (turns_.empty()) return at_load_;
  return {median(turns_, &Figures::latency_seconds), median(turns_, &Figures::items_per_second),
          median(turns_, &Figures::memory_bytes)};
}

}  // namespace tenspeed::diagnose::tuning
