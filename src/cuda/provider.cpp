#include "cuda/provider.h"

#include <algorithm>

#include "cuda/engine/caches.h"
#include "cuda/lowering/recipe.h"
#include "cuda/rewrites/rewrites.h"
#include "runtime/gpu_library.h"

namespace tenspeed::cuda {
namespace {

class CudaProvider final : public Provider {
 public:
  CudaProvider(Options options, const SessionOptions& session)
      : device_(std::move(options)),
        tuner_(device_),
        logger_(session.log_severity, session.on_log),
        on_progress_(session.on_progress) {}

  std::string_view name() const override { return builds_engine() ? kEngineProviderName : kCudaProviderName; }
  Device* device() override { return &device_; }
  bool builds_engine() const override { return device_.options().builds_engine; }
  std::span<const ShapeRange> shape_ranges() const override { return device_.options().profile; }

  std::vector<std::string> before_passes(Graph& graph) override {
    widen(graph);
    // These make nodes for the CPU's kernels. Without the integer ones, a quantised model runs on floats.
    return {"fuse_expansion", "fuse_quantized_average", "hoist_quantize", "sink_dequantize",
            "tabulate",       "use_integer_product"};
  }

  void after_passes(Graph& graph, bool may_fuse) override {
    const Claims claims = [this](const Node& node) { return !refuse(node); };
    if (may_fuse) fuse_residuals(graph);
    narrow(graph, device_.options().uses_fp16);
    if (!may_fuse) return;
    merge_siblings(graph, claims);
    merge_maps(graph, claims);
    pack_weights(graph, claims);
  }

  void begin_compiling(const Graph& graph) override {
    if (!builds_engine()) return;
    caches_.emplace(device_, tuner_, graph, logger_);
    tuner_.begin_steps(std::ranges::count_if(graph.nodes(), [](const Node* node) { return is_product(*node); }),
                       [this](int64_t done, int64_t total) {
                         logger_.log(Severity::Info, "building the engine: {} of {} steps", done, total);
                         if (on_progress_) on_progress_(done, total);
                       });
    device_.after_run = [this] { save_what_is_new(); };
  }

  std::optional<std::string> refuse(const Node& node) const override try {
    lower(node, {device_, tuner_});
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }

  std::vector<KernelPtr> compile(std::span<const Node* const> partition) override {
    std::vector<KernelPtr> kernels;
    for (const Node* node : partition)
      kernels.push_back(make_kernel(lower(*node, {device_, tuner_, device_.add_site(to_string(*node))})));
    return kernels;
  }

  KernelPtr strided_copy() override {
    return make_kernel(
        {"copy", [this](const Arrays& arrays) { return copy_launch(device_, arrays.input(0), arrays.output()); }});
  }

  void describe(Report& report) override {
    Report::Gpu& gpu = report.gpu;
    gpu.device = device_.gpu().name;
    gpu.precision = device_.options().uses_fp16                     ? "fp16"
                    : may_use_tensor_cores(device_, DType::Float32) ? "tf32"
                                                                    : "fp32";
    gpu.choices = tuner_.report();
    if (!caches_) return;
    gpu.builder = "Tenspeed's own engine builder; it is not NVIDIA's TensorRT, and reads no TensorRT plan files";
    caches_->describe(gpu);
  }

 private:
  /// A steady run gets no further than the comparison.
  void save_what_is_new() {
    const size_t growth = device_.function_count() + tuner_.trial_count() + 1;
    if (saved_growth_.exchange(growth) == growth) return;
    caches_->save();
    tuner_.finish_steps();
  }

  // Asking whether a node can be lowered changes neither.
  mutable CudaDevice device_;
  mutable Tuner tuner_;
  Logger logger_;
  std::function<void(int64_t, int64_t)> on_progress_;
  std::optional<Caches> caches_;
  std::atomic<size_t> saved_growth_ = 0;
};

}  // namespace

std::unique_ptr<Provider> make_provider(Options options, const SessionOptions& session) {
  return std::make_unique<CudaProvider>(std::move(options), session);
}

}  // namespace tenspeed::cuda
