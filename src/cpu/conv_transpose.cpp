#include "cpu/fused_epilogue.h"
#include "cpu/gemm.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/support/window_attributes.h"

namespace tenspeed::cpu {
namespace {

// Each phase is packed on its own, so their number is bounded.
constexpr int64_t kMostStride = 64;

/// Outputs whose positions are alike modulo the stride, a phase, use the same taps at the same distances. So a
/// transposed convolution is an ordinary one for each phase, written to every stride-th pixel.
class ConvTranspose final : public Kernel {
 public:
  ConvTranspose(const Node& node, Window window, const Lowering& lowering)
      : kernels_(lowering.kernels), epilogue_(node), window_(std::move(window)) {
    const ConstantPtr& weights = node.input(1)->constant();
    inputs_ = weights->shape()[0];
    outputs_ = weights->shape()[1];
    phases_.resize(window_.strides[0] * window_.strides[1]);
    const int64_t taps = element_count(window_.kernel);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = tap / window_.kernel[1] * window_.dilations[0];
      const int64_t x = tap % window_.kernel[1] * window_.dilations[1];
      phases_[phase_of(y, x)].taps.push_back({tap, y / window_.strides[0], x / window_.strides[1]});
    }
    int64_t size = 0;
    for (Phase& phase : phases_) {
      phase.offset = size;
      size += packed_size(kernels_, std::ssize(phase.taps) * inputs_, outputs_);
    }
    const auto pack = [&](const void* source, float* target) {
      const int64_t tap_size = inputs_ * kernels_.panel_width;
      for (const Phase& phase : phases_) {
        for (int64_t i = 0; i < std::ssize(phase.taps); ++i) {
          kernels_.pack(static_cast<const std::byte*>(source) + phase.taps[i].index * sizeof(float), outputs_ * taps,
                        taps, inputs_, outputs_, target + phase.offset + i * tap_size,
                        std::ssize(phase.taps) * tap_size);
        }
      }
    };
    packed_ = lowering.weights.get(weights, format("phases {} {}", window_.strides, window_.dilations), size, pack);
  }

  std::string_view name() const override { return "conv_transpose"; }
  bool reads(size_t input) const override { return input != 1; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Image from(inputs[0]);
    const Image to(outputs[0]);
    const int64_t stride = window_.strides[1];
    int64_t most_taps = 0;
    for (const Phase& phase : phases_) most_taps = std::max(most_taps, std::ssize(phase.taps));
    const GemmTiling tiling(kernels_, outputs[0].shape[0] * to.height * stride, ceil_div(to.width, stride), outputs_,
                            most_taps * inputs_, threads);
    Workspace workspace;
    const auto zeros = workspace.add<float>(inputs_);
    const auto pointers = workspace.add<const float*>(tiling.most_rows() * most_taps, tiling.threads());
    const auto run = [=, this](const Frame& frame) {
      std::fill_n(zeros.in(frame.workspace), inputs_, 0.0F);
      parallel_for(tiling.threads(), tiling.task_count(), [&](int64_t index, int thread) {
        run_task(from, to, tiling.task(index), frame, zeros.in(frame.workspace), pointers.in(frame.workspace, thread));
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Tap {
    int64_t index;
    int64_t rows_back;
    int64_t columns_back;
  };
  struct Phase {
    std::vector<Tap> taps;
    int64_t offset = 0;
  };
  struct Image {
    explicit Image(const Operand& operand)
        : height(operand.rank() == 4 ? operand.shape[2] : 1),
          width(operand.shape.back()),
          pitch(pixel_pitch(operand)) {}
    int64_t height;
    int64_t width;
    int64_t pitch;
  };

  size_t phase_of(int64_t y, int64_t x) const {
    return y % window_.strides[0] * window_.strides[1] + x % window_.strides[1];
  }

  /// A batch of the tiling is the pixels of one output line that have one phase.
  void run_task(const Image& from, const Image& to, GemmTiling::Task task, const Frame& frame, const float* zeros,
                const float** pointers) const {
    const int64_t stride = window_.strides[1];
    const int64_t line = task.batch / stride;
    const int64_t first_x = task.batch % stride;
    if (first_x >= to.width) return;
    task.rows = std::min(task.rows, ceil_div(to.width - first_x, stride) - task.row);
    if (task.rows <= 0) return;
    const int64_t padded_y = line % to.height + window_.pads_begin[0];
    const int64_t padded_x = first_x + window_.pads_begin[1];
    const Phase& phase = phases_[phase_of(padded_y, padded_x)];
    const int64_t taps = std::ssize(phase.taps);
    const float* image = frame.input(0) + line / to.height * from.height * from.width * from.pitch;
    for (int64_t t = 0; t < taps; ++t) {
      const int64_t y = padded_y / window_.strides[0] - phase.taps[t].rows_back;
      int64_t x = padded_x / stride + task.row - phase.taps[t].columns_back;
      for (int64_t row = 0; row < task.rows; ++row, ++x) {
        const bool is_inside = y >= 0 && y < from.height && x >= 0 && x < from.width;
        pointers[row * taps + t] = is_inside ? image + (y * from.width + x) * from.pitch : zeros;
      }
    }
    const GemmBlock whole{.columns = outputs_,
                          .depth = inputs_,
                          .a_pitch = taps,
                          .a_rows = pointers,
                          .taps = taps,
                          .b = packed_.get() + phase.offset,
                          .panel_stride = taps * inputs_ * kernels_.panel_width,
                          .c = frame.output() + (line * to.width + first_x) * to.pitch,
                          .c_pitch = stride * to.pitch,
                          .epilogue = epilogue_.in(frame, 0)};
    multiply(kernels_, part_of(kernels_, whole, task));
  }

  const Kernels& kernels_;
  NodeEpilogue epilogue_;
  Window window_;  // with two axes, and without sizes
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
  std::vector<Phase> phases_;
  PackedWeights packed_;
};

}  // namespace

KernelPtr lower_conv_transpose(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (!op.is("ConvTranspose") || op.get_int("group", 1) != 1 || op.has("output_shape")) return nullptr;
  const ConstantPtr& weights = node.input(1)->constant();
  if (!weights || weights->dtype() != DType::Float32 || weights->size() == 0) return nullptr;
  if (weights->shape().size() != 3 && weights->shape().size() != 4) return nullptr;
  const Shape kernel = spatial(weights->shape());
  const WindowAttributes given(op, kernel.size(), kernel);
  if (given.is_same_padded() || std::ranges::max(given.strides) > kMostStride) return nullptr;
  const Window window{kernel, kernel, kernel, given.strides, given.dilations, given.pads_begin, given.pads_end};
  return std::make_shared<ConvTranspose>(node, with_rank(window, 2), lowering);
}

}  // namespace tenspeed::cpu
