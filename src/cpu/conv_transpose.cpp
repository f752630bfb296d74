#include <utility>

#include "cpu/fused_epilogue.h"
#include "cpu/gemm.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/support/transposed_window.h"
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
      : kernels_(lowering.kernels), operation_(node.operation), epilogue_(node), window_(std::move(window)) {
    const ConstantPtr& weights = node.input(1)->constant();
    kernel_ = spatial(weights->shape());
    channels_ = weights->shape()[0];
    groups_ = operation_.get_int("group", 1);
    inputs_ = channels_ / groups_;
    outputs_ = weights->shape()[1];
    is_depthwise_ = groups_ > 1 && inputs_ == 1 && outputs_ == 1;
    const std::string packing = format("phases {} {} in {} groups", window_.strides, window_.dilations, groups_);
    if (is_depthwise_) outputs_ = std::exchange(groups_, 1);
    phases_.resize(window_.strides[0] * window_.strides[1]);
    const int64_t taps = element_count(window_.kernel);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = tap / window_.kernel[1] * window_.dilations[0];
      const int64_t x = tap % window_.kernel[1] * window_.dilations[1];
      phases_[phase_of(y, x)].taps.push_back({tap, y / window_.strides[0], x / window_.strides[1]});
    }
    for (Phase& phase : phases_) {
      phase.offset = group_size_;
      group_size_ += packed_size(kernels_, std::ssize(phase.taps) * inputs_, outputs_);
    }
    const auto pack = [&](const void* source, float* target) {
      for (int64_t group = 0; group < groups_; ++group) {
        pack_group(static_cast<const float*>(source) + group * inputs_ * outputs_ * taps, target + group * group_size_);
      }
    };
    packed_ = lowering.weights.get(weights, packing, checked_multiply(groups_, group_size_), pack);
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
    int64_t most_taps = 0;
    for (const Phase& phase : phases_) most_taps = std::max<int64_t>(most_taps, std::ssize(phase.taps));
    // The tiling is for the largest phase. Sums are made in whole vectors, and then spread over the output.
    const int64_t most_pixels =
        to.batch * ceil_div(to.height, window_.strides[0]) * ceil_div(to.width, window_.strides[1]);
    const GemmTiling tiling(kernels_, std::ssize(phases_), most_pixels, round_up(outputs_, kernels_.lanes),
                            most_taps * inputs_ * groups_, threads, groups_ == 1 && inputs_ % kPackedRun == 0);
    Workspace workspace;
    const Setup setup{
        from,
        to,
        with_rank(forward_window(operation_, spatial(inputs[0].shape), spatial(outputs[0].shape), kernel_), 2)
            .pads_begin,
        RowPacking(tiling, workspace),
        workspace.add<float>(channels_),
        workspace.add<const float*>(tiling.most_rows() * most_taps, tiling.threads()),
        workspace.add<float>(tiling.most_rows() * tiling.most_columns(), tiling.threads())};
    const auto run = [=, this](const Frame& frame) {
      std::fill_n(setup.zeros.in(frame.workspace), channels_, 0.0F);
      setup.packing.forget(frame.workspace);
      parallel_for(tiling.threads(), tiling.task_count(),
                   [&](int64_t index, int thread) { run_task(setup, tiling.task(index), frame, thread); });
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
        : batch(operand.shape[0]),
          height(operand.rank() == 4 ? operand.shape[2] : 1),
          width(operand.shape.back()),
          pitch(pixel_pitch(operand)) {}

    int64_t offset(int64_t image, int64_t y, int64_t x) const { return ((image * height + y) * width + x) * pitch; }

    int64_t batch;
    int64_t height;
    int64_t width;
    int64_t pitch;
  };
  struct Setup {
    Image from;
    Image to;
    Shape pads;
    RowPacking packing;
    Workspace::Part<float> zeros;
    Workspace::Part<const float*> pointers;
    Workspace::Part<float> sums;
  };

  size_t phase_of(int64_t y, int64_t x) const {
    return y % window_.strides[0] * window_.strides[1] + x % window_.strides[1];
  }

  /// Each phase has a packed matrix with rows by tap and input. A depthwise one has a plain row for each tap.
  void pack_group(const float* source, float* target) const {
    const int64_t taps = element_count(window_.kernel);
    const int64_t tap_size = inputs_ * kernels_.panel_width;
    for (const Phase& phase : phases_) {
      for (int64_t i = 0; i < std::ssize(phase.taps); ++i) {
        const float* first = source + phase.taps[i].index;
        if (is_depthwise_) {
          kernels_.copy(first, 0, taps, target + phase.offset + i * outputs_, 0, 1, 1, outputs_);
        } else {
          kernels_.pack(first, outputs_ * taps, taps, inputs_, outputs_, target + phase.offset + i * tap_size,
                        std::ssize(phase.taps) * tap_size);
        }
      }
    }
  }

  /// The block's weights start at the task's column.
  void sum_depthwise(const GemmBlock& block, int64_t column, const float* zeros) const {
    const int64_t count = std::min(block.columns, outputs_ - column);
    std::fill_n(block.c, block.rows * block.c_pitch, 0.0F);
    for (int64_t row = 0; row < block.rows; ++row) {
      float* sums = block.c + row * block.c_pitch;
      for (int64_t tap = 0; tap < block.taps; ++tap) {
        kernels_.rescale(block.a_rows[row * block.taps + tap] + column, zeros, block.b + tap * outputs_, sums, 1, sums,
                         count);
      }
    }
  }

  /// A batch of the tiling is the pixels of one phase, in all lines and images.
  void run_task(const Setup& s, GemmTiling::Task task, const Frame& frame, int thread) const {
    const Shape& strides = window_.strides;
    const int64_t first_y = task.batch / strides[1];
    const int64_t first_x = task.batch % strides[1];
    if (first_y >= s.to.height || first_x >= s.to.width) return;
    const int64_t lines = ceil_div(s.to.height - first_y, strides[0]);
    const int64_t width = ceil_div(s.to.width - first_x, strides[1]);
    task.rows = std::min(task.rows, s.to.batch * lines * width - task.row);
    if (task.rows <= 0) return;
    // Calls `visit(row, count, image, y, x)` for each run of the task's rows that lies in one line.
    const auto for_each_run = [&](const auto& visit) {
      for (int64_t row = 0, count = 0; row < task.rows; row += count) {
        const int64_t line = (task.row + row) / width;
        const int64_t column = (task.row + row) % width;
        count = std::min(width - column, task.rows - row);
        visit(row, count, line / lines, first_y + line % lines * strides[0], first_x + column * strides[1]);
      }
    };
    const Phase& phase = phases_[phase_of(first_y + s.pads[0], first_x + s.pads[1])];
    const int64_t taps = std::ssize(phase.taps);
    const float** pointers = s.pointers.in(frame.workspace, thread);
    for_each_run([&](int64_t row, int64_t count, int64_t image, int64_t to_y, int64_t to_x) {
      for (int64_t t = 0; t < taps; ++t) {
        const int64_t y = (to_y + s.pads[0]) / strides[0] - phase.taps[t].rows_back;
        int64_t x = (to_x + s.pads[1]) / strides[1] - phase.taps[t].columns_back;
        for (int64_t r = row; r < row + count; ++r, ++x) {
          const bool is_inside = y >= 0 && y < s.from.height && x >= 0 && x < s.from.width;
          pointers[r * taps + t] =
              is_inside ? frame.input(0) + s.from.offset(image, y, x) : s.zeros.in(frame.workspace);
        }
      }
    });
    float* sums = s.sums.in(frame.workspace, thread);
    for (int64_t group = 0; group < groups_; ++group) {
      const GemmBlock block{
          .rows = task.rows,
          .columns = task.columns,
          .depth = inputs_,
          .a_pitch = taps,
          .a_rows = pointers,
          .taps = taps,
          .a_offset = group * inputs_,
          .b = packed_.get() + group * group_size_ + phase.offset + task.column * (is_depthwise_ ? 1 : taps * inputs_),
          .panel_stride = taps * inputs_ * kernels_.panel_width,
          .c = sums,
          .c_pitch = task.columns};
      is_depthwise_ ? sum_depthwise(block, task.column, s.zeros.in(frame.workspace))
                    : s.packing.multiply(kernels_, block, task, frame.workspace, thread);
      const int64_t channel = group * outputs_ + task.column;
      for_each_run([&](int64_t row, int64_t count, int64_t image, int64_t y, int64_t x) {
        kernels_.finish(sums + row * task.columns, task.columns, frame.output() + s.to.offset(image, y, x) + channel,
                        strides[1] * s.to.pitch, count, std::min(task.columns, outputs_ - task.column),
                        shifted(epilogue_.in(frame, 0), 0, channel));
      });
    }
  }

  const Kernels& kernels_;
  Operation operation_;
  NodeEpilogue epilogue_;
  Window window_;  // with two axes, and without sizes or pads
  Shape kernel_;
  int64_t channels_ = 0;       // of the input
  bool is_depthwise_ = false;  // then it counts as one group, with one input
  int64_t groups_ = 1;
  // Of a group.
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
  int64_t group_size_ = 0;
  std::vector<Phase> phases_;
  PackedWeights packed_;
};

}  // namespace

KernelPtr lower_conv_transpose(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (!op.is("ConvTranspose")) return nullptr;
  const ConstantPtr& weights = node.input(1)->constant();
  if (!weights || weights->dtype() != DType::Float32 || weights->size() == 0) return nullptr;
  if (weights->shape().size() != 3 && weights->shape().size() != 4) return nullptr;
  if (const int64_t groups = op.get_int("group", 1); groups < 1 || weights->shape()[0] % groups != 0) return nullptr;
  const Shape kernel = spatial(weights->shape());
  const WindowAttributes given(op, kernel.size(), kernel);
  if (std::ranges::max(given.strides) > kMostStride) return nullptr;
  const Window window{kernel, kernel, kernel, given.strides, given.dilations};
  return std::make_shared<ConvTranspose>(node, with_rank(window, 2), lowering);
}

}  // namespace tenspeed::cpu
