#include "runtime/replays.h"

#include <algorithm>
#include <bitset>

namespace tenspeed {
namespace {

// Finding the order takes quadratic time, so a longer stretch is cut.
constexpr size_t kMostCalls = 1024;

BufferId root_of(const Plan& plan, BufferId id) {
  return plan.buffers[id].parent == kNone ? id : plan.buffers[id].parent;
}

/// The parts of a concatenation never meet, and its own call stands between their writers and its readers.
bool share_memory(const Plan& plan, BufferId a, BufferId b) {
  if (a == kNone || b == kNone) return false;
  if (root_of(plan, a) == root_of(plan, b)) return a == b;
  const Buffer& x = plan.buffers[root_of(plan, a)];
  const Buffer& y = plan.buffers[root_of(plan, b)];
  if (x.kind != Buffer::Kind::Arena || y.kind != Buffer::Kind::Arena || x.memory != y.memory) return false;
  return x.offset < y.offset + y.bytes && y.offset < x.offset + x.bytes;
}

bool conflict(const Plan& plan, const Plan::Call& a, const Plan::Call& b) {
  for (size_t i = a.first_input; i <= a.workspace; ++i) {
    for (size_t j = i < a.first_output ? b.first_output : b.first_input; j <= b.workspace; ++j) {
      if (share_memory(plan, plan.addresses[i].buffer, plan.addresses[j].buffer)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::vector<size_t>> order_of_calls(const Plan& plan, std::span<const Plan::Call> calls) {
  std::vector<std::vector<size_t>> after(calls.size());
  std::vector<std::bitset<kMostCalls>> ancestors(calls.size());
  for (size_t later = 0; later < calls.size(); ++later) {
    for (size_t earlier = later; earlier-- > 0;) {
      if (ancestors[later].test(earlier) || !conflict(plan, calls[earlier], calls[later])) continue;
      after[later].push_back(earlier);
      ancestors[later] |= ancestors[earlier];
    }
  }
  return after;
}

void Replays::begin_run(const Plan& plan, std::span<void* const> pointers, RunResources& resources) {
  next_ = 0;
  if (runs_ == 2 || ++runs_ != 2) return;
  for (size_t first = 0, end = 0; first < plan.calls.size(); first = std::max(end, first + 1)) {
    const MemoryId memory = plan.calls[first].memory;
    const auto joins = [&](const Plan::Call& call) { return call.can_be_replayed && call.memory == memory; };
    for (end = first; end < std::min(plan.calls.size(), first + kMostCalls) && joins(plan.calls[end]);) ++end;
    if (end - first < 2) continue;
    const auto calls = std::span(plan.calls).subspan(first, end - first);
    std::vector<std::vector<size_t>> after = order_of_calls(plan, calls);
    Stretch stretch{first, resources.stream(memory)};
    for (const Plan::Call& call : calls) {
      const Frame frame{&pointers[call.first_input], &pointers[call.first_output], pointers[call.workspace],
                        stretch.stream};
      stretch.calls.push_back({&call.run, frame,
                               pointers.subspan(call.first_input, call.workspace + 1 - call.first_input),
                               std::move(after[stretch.calls.size()])});
    }
    stretch.replay = stretch.stream->record(stretch.calls);
    if (stretch.replay) stretches_.push_back(std::move(stretch));
  }
}

size_t Replays::run_from(size_t call) {
  if (next_ == stretches_.size() || stretches_[next_].first != call) return 0;
  Stretch& stretch = stretches_[next_++];
  if (!stretch.replay) return 0;
  for (DeviceCall& each : stretch.calls) each.frame.workspace = each.pointers.back();
  if (stretch.replay->run(stretch.calls)) return stretch.calls.size();
  stretch.replay = stretch.stream->record(stretch.calls);
  return stretch.replay && stretch.replay->run(stretch.calls) ? stretch.calls.size() : 0;
}

}  // namespace tenspeed
