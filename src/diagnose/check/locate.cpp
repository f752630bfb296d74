#include "diagnose/check/locate.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "diagnose/check/cut.h"
#include "diagnose/check/shrink.h"
#include "diagnose/check/taps.h"

namespace tenspeed::diagnose {
namespace {

constexpr size_t kFirstTurns = 8;

/// The node's subgraphs as they ran: their first turns, and then ever fewer.
std::vector<Example> turns_of(const Example& example, const Node& node) {
  std::vector<Example> turns;
  size_t count = 0;
  const auto keep = [&](const Graph& graph, Seen inputs) {
    const auto is_it = [&](const Subgraph& subgraph) { return subgraph.graph.get() == &graph; };
    if (std::ranges::none_of(node.subgraphs, is_it) || (++count > kFirstTurns && !std::has_single_bit(count))) return;
    const auto supply = [&](const Edge& edge) {
      return Supply{inputs[std::ranges::find(graph.inputs(), &edge) - graph.inputs().begin()]->clone()};
    };
    const std::vector<Node*> nodes = graph.nodes();
    const std::vector<Edge*>& outputs = graph.outputs();
    turns.push_back(cut_out(example.model, {{nodes.begin(), nodes.end()}, {outputs.begin(), outputs.end()}, supply}));
  };
  run_watched(example, {.before_graph = keep});
  return turns;
}

}  // namespace

bool may_hide_faults(const Values& outputs) {
  return std::ranges::any_of(outputs, [](const Value& output) {
    return output.is_tensor() && (!is_floating(output.dtype()) || output.tensor().size() == 0);
  });
}

const Record& Locator::record() {
  if (!record_) record_ = std::make_unique<Record>(whole_.example());
  return *record_;
}

void Locator::note_fusions(const Report& report) {
  const NodeList& backbone = record().backbone();
  std::unordered_map<std::string_view, size_t> positions;
  for (size_t i = 0; i < backbone.size(); ++i) positions.emplace(backbone[i]->name, i);
  fused_with_.assign(backbone.size(), {});
  for (const Report::Node& step : report.nodes) {
    std::vector<size_t> members;
    for (const std::string& source : step.sources) {
      if (positions.contains(source)) members.push_back(positions.at(source));
    }
    for (const size_t member : members) fused_with_[member] = members;
  }
}

NodeList Locator::nodes_in(Span span) {
  std::set<size_t> positions;
  for (size_t i = span.first; i < std::min(span.first + span.second, fused_with_.size()); ++i) {
    positions.insert(i);
    positions.insert(fused_with_[i].begin(), fused_with_[i].end());
  }
  NodeList nodes;
  for (const size_t position : positions) nodes.push_back(record().backbone()[position]);
  return record().with_feeders(nodes);
}

std::optional<Fault> Locator::find(const SessionOptions& options) {
  Outcome outcome = whole_.run(options);
  note_fusions(outcome.report);
  searched_.clear();
  magnifier_.clear();
  const Span all{0, std::bit_ceil(record().backbone().size())};
  if (std::optional<Fault> fault = search(all, options)) return fault;
  // The pieces have fixed sizes, and some rewrites are only for open ones.
  const std::optional<size_t> output = whole_.wrong_output(outcome);
  if (!output) return std::nullopt;
  Fault fault{{copy_example(whole_.example()), whole_.expected()}, std::move(outcome), *output};
  return with_fewest_nodes(std::move(fault), record(), nodes_in(all), false, options, tick_);
}

std::optional<Fault> Locator::search(Span span, const SessionOptions& options) {
  const auto [first, size] = span;
  const NodeList& backbone = record().backbone();
  if (first >= backbone.size()) return std::nullopt;
  if (size > 1 && first + size / 2 >= backbone.size()) return search({first, size / 2}, options);
  const NodeList nodes = nodes_in(span);
  if (!searched_.insert(nodes).second) return std::nullopt;
  tick_();
  if (!pieces_.contains(nodes)) pieces_.emplace(nodes, record().piece(nodes, true));
  Trial& trial = pieces_.at(nodes);
  Outcome outcome = trial.run(options);
  const bool agrees = trial.agrees(outcome);
  const bool is_last = first + size >= backbone.size();
  if (agrees && !(is_last && may_hide_faults(whole_.expected()))) return std::nullopt;

  std::optional<Fault> fault = size == 1 ? search_subgraphs(trial, options) : std::nullopt;
  // The parts overlap, so that neighbours which go wrong only together are together in one of them.
  for (const size_t offset : {size_t{0}, size / 4, size / 2}) {
    if (!fault && size > 1) fault = search({first + offset, size / 2}, options);
  }
  if (fault) return fault;
  if (const std::optional<size_t> output = trial.wrong_output(outcome)) {
    Fault here{{copy_example(trial.example()), trial.expected()}, std::move(outcome), *output};
    return with_fewest_nodes(std::move(here), record(), nodes, true, options, tick_);
  }
  if (!agrees && magnifier_.empty()) magnifier_ = to_string(first_to_disagree(span, options));
  return std::nullopt;
}

const Node& Locator::first_to_disagree(Span span, const SessionOptions& options) {
  size_t agreeing = 0;
  size_t disagreeing = std::min(span.second, record().backbone().size() - span.first);
  while (disagreeing - agreeing > 1) {
    const size_t middle = std::midpoint(agreeing, disagreeing);
    const Trial trial = record().piece(nodes_in({span.first, middle}), true);
    (trial.agrees(trial.run(options)) ? agreeing : disagreeing) = middle;
  }
  return *record().backbone()[span.first + agreeing];
}

std::optional<Fault> Locator::search_subgraphs(const Trial& alone, const SessionOptions& options) {
  const Node& node = *alone.graph().nodes().back();
  if (node.subgraphs.empty()) return std::nullopt;
  for (Example& turn : turns_of(alone.example(), node)) {
    Trial trial(std::move(turn));
    Locator inner(trial, tick_);
    std::optional<Fault> fault = inner.find(options);
    if (magnifier_.empty()) magnifier_ = inner.magnifier();
    if (!fault) continue;
    if (fault->within.empty()) fault->within = node.name;
    return fault;
  }
  return std::nullopt;
}

}  // namespace tenspeed::diagnose
