#include "quantize/run_samples.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "core/check.h"
#include "core/convert.h"
#include "quantize/graph_editing.h"
#include "quantize/stages.h"
#include "runtime/executor.h"
#include "session/load.h"

namespace tenspeed::quantize {
namespace {

/// What one sample has so far that a later stage reads.
using Carried = std::unordered_map<const Edge*, StoredValue>;

/// The samples fit the source, whose float inputs may have become 16-bit since.
Value as_input(const Value& value, const Edge& input) {
  const bool differs = value.is_tensor() && is_floating(input.type.dtype) && value.dtype() != input.type.dtype;
  return differs ? convert(value.tensor(), input.type.dtype) : value;
}

class LoadedStage {
 public:
  LoadedStage(const Stage& stage, const Model& model, const Job& job)
      : stage_(stage),
        origin_(model.origin),
        loaded_(load(stage, model, job)),
        resources_(loaded_.plan_options),
        executor_(loaded_.program, resources_) {}

  void run(const Carried& carried, const Sample& sample) try {
    executor_.finish();
    for (size_t i = 0; i < stage_.inputs.size(); ++i) {
      executor_.set_input(i, as_input(carried.at(stage_.inputs[i]).value(), *stage_.inputs[i]));
    }
    executor_.run();
  } catch (const Error&) {
    rethrow_at(format("{}: {}", origin_, sample.name));
  }

  const Value& output(size_t i) const { return executor_.output(i); }

 private:
  static LoadedModel load(const Stage& stage, const Model& model, const Job& job) try {
    return load_model(model_of(stage, model), job.session);
  } catch (const Error&) {
    rethrow_at(model.origin);
  }

  const Stage& stage_;
  const std::string& origin_;
  LoadedModel loaded_;
  RunResources resources_;
  Executor executor_;
};

/// Takes all the samples through one stage before it loads the next.
class StagedRun {
 public:
  /// It must run the stage for the sample at least once.
  using Step = std::function<void(const Stage& stage, LoadedStage& loaded, size_t sample)>;

  StagedRun(const Model& model, std::span<const Sample> samples, std::span<const Edge* const> wanted)
      : stages(split_into_stages(*model.graph, wanted)), carried(samples.size()), model_(model) {
    for (size_t i = 0; i < samples.size(); ++i) {
      for (size_t j = 0; j < model.inputs.size(); ++j) carried[i][model.graph->inputs()[j]] = samples[i].inputs[j];
    }
    for (const Stage& stage : stages) {
      for (const Edge* input : stage.inputs) last_readers_[input] = &stage;
    }
  }

  void run(const Step& step, const Job& job) {
    for (const Stage& stage : stages) {
      LoadedStage loaded(stage, model_, job);
      TensorStore store;
      for (size_t sample = 0; sample < carried.size(); ++sample) {
        step(stage, loaded, sample);
        carry_on(stage, loaded, carried[sample], store);
      }
      release_weights(stage);
    }
  }

  const std::vector<Stage> stages;
  std::vector<Carried> carried;

 private:
  void carry_on(const Stage& stage, const LoadedStage& loaded, Carried& values, TensorStore& store) const {
    for (size_t i = 0; i < stage.outputs.size(); ++i) {
      if (last_readers_.contains(stage.outputs[i])) values[stage.outputs[i]] = StoredValue(loaded.output(i), store);
    }
    for (const Edge* input : stage.inputs) {
      values.at(input).done_reading();
      if (last_readers_.at(input) == &stage) values.erase(input);
    }
  }

  static void release_weights(const Stage& stage) {
    for (const Node* node : stage.nodes) {
      for (const Edge* input : node->inputs()) {
        if (input != nullptr && input->constant()) input->constant()->done_reading();
      }
    }
  }

  const Model& model_;
  std::unordered_map<const Edge*, const Stage*> last_readers_;
};

}  // namespace

void watch(const Model& model, std::span<const Sample> samples, std::span<const Edge* const> edges,
           const Watcher& watcher, std::string_view task, const Job& job) {
  StagedRun staged(model, samples, edges);
  std::unordered_map<const Edge*, std::vector<size_t>> positions;
  for (size_t i = 0; i < edges.size(); ++i) positions[edges[i]].push_back(i);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    for (size_t i = 0; i < edges.size(); ++i) {
      if (edges[i]->constant()) {
        watcher(sample, i, edges[i]->constant()->tensor());
      } else if (edges[i]->producer() == nullptr) {
        const StoredValue& input = staged.carried[sample].at(edges[i]);
        watcher(sample, i, input.value());
        input.done_reading();
      }
    }
  }

  const int64_t total = std::ssize(staged.stages) * std::ssize(samples);
  int64_t done = 0;
  job.progress(task, done, total);
  const auto step = [&](const Stage& stage, LoadedStage& loaded, size_t sample) {
    loaded.run(staged.carried[sample], samples[sample]);
    for (size_t i = 0; i < stage.outputs.size(); ++i) {
      for (const size_t position : positions[stage.outputs[i]]) watcher(sample, position, loaded.output(i));
    }
    job.progress(task, ++done, total);
  };
  staged.run(step, job);
}

double time_run(const Model& model, const Sample& sample, double seconds, const Job& job) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kLeastRuns = 3;
  constexpr size_t kMostRuns = 1000;
  const std::vector<const Edge*> outputs(model.graph->outputs().begin(), model.graph->outputs().end());
  StagedRun staged(model, {&sample, 1}, outputs);
  const double share = seconds / static_cast<double>(std::max<size_t>(staged.stages.size(), 1));
  double sum = 0;
  const auto step = [&](const Stage& /*stage*/, LoadedStage& loaded, size_t /*sample*/) {
    loaded.run(staged.carried[0], sample);
    std::vector<double> times;
    for (double spent = 0; times.size() < kLeastRuns || (spent < share && times.size() < kMostRuns);) {
      const Clock::time_point start = Clock::now();
      loaded.run(staged.carried[0], sample);
      spent += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::ranges::sort(times);
    sum += times[times.size() / 2];
  };
  staged.run(step, job);
  return sum;
}

}  // namespace tenspeed::quantize
