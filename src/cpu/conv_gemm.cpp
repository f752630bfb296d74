#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"
#include "cpu/tap_finder.h"
#include "ops/support/window_runs.h"

namespace tenspeed::cpu {
namespace {

/// Leaves out the rows of a kernel that lie over the padding, and the columns that always do. With a large dilation
/// those are most of the work.
class InsideTaps {
 public:
  explicit InsideTaps(const Window& window) : window_(window), end_column_(window.kernel[2]) {
    while (first_column_ < end_column_ && outputs_inside(2, first_column_).count == 0) ++first_column_;
    while (first_column_ < end_column_ && outputs_inside(2, end_column_ - 1).count == 0) --end_column_;
  }

  bool pays() const {
    if (window_.input[0] != 1 || window_.kernel[0] != 1 || window_.output[0] != 1) return false;
    int64_t lines = 0;
    for (int64_t row = 0; row < window_.kernel[1]; ++row) lines += outputs_inside(1, row).count;
    return 5 * lines * (end_column_ - first_column_) < 4 * window_.output[1] * element_count(window_.kernel);
  }

  /// `block` starts at that pixel of the output.
  void multiply(const Kernels& kernels, const GemmBlock& block, int64_t pixel) const {
    const int64_t width = window_.output[2];
    const int64_t area = window_.output[1] * width;
    for (int64_t r = 0; r < block.rows; ++r) std::fill_n(block.c + r * block.c_pitch, block.columns, 0.0F);
    for (int64_t row = 0; row < window_.kernel[1] && first_column_ < end_column_; ++row) {
      const StepRange lines = outputs_inside(1, row);
      const int64_t tap = row * window_.kernel[2] + first_column_;
      for (int64_t image = -(pixel % area); image < block.rows; image += area) {
        const int64_t first = std::max<int64_t>(image + lines.first * width, 0);
        const int64_t end = std::min(image + (lines.first + lines.count) * width, block.rows);
        if (first >= end) continue;
        GemmBlock part = block;
        part.rows = end - first;
        part.taps = end_column_ - first_column_;
        part.a_rows += first * block.a_pitch + tap;
        part.b += tap * block.depth * kernels.panel_width;
        part.c += first * block.c_pitch;
        part.accumulate = true;
        part.epilogue = {};
        cpu::multiply(kernels, part);
      }
    }
    kernels.finish(block.c, block.c_pitch, block.c, block.c_pitch, block.rows, block.columns, block.epilogue);
  }

 private:
  StepRange outputs_inside(size_t axis, int64_t tap) const {
    return steps_inside(tap * window_.dilations[axis] - window_.pads_begin[axis], window_.strides[axis],
                        window_.output[axis], window_.input[axis]);
  }

  Window window_;
  int64_t first_column_ = 0;
  int64_t end_column_;
};

class GemmConv final : public ConvAlgorithm {
 public:
  using ConvAlgorithm::ConvAlgorithm;

  std::string_view name() const override {
    if (kernels_.packs_pairs) return kernels_.are_pairs_float16 ? "conv_fp16" : "conv_bf16";
    return filter_.taps == 1 ? "conv_pointwise" : "conv_indirect";
  }

  int64_t packed_size() const override { return packed_filter_size(kernels_, filter_); }
  void pack(const void* weights, float* packed, int threads) const override {
    pack_filter(kernels_, filter_, weights, packed, threads);
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const override {
    const int64_t depth = filter_.group_inputs;
    const int64_t packed = packed_depth(kernels_, depth);
    const int64_t group_size = packed_size() / filter_.groups;
    const Window& window = geometry.window;
    const TapFinder finder(window, geometry.input_pitch);
    const bool is_pointwise = filter_.taps == 1 && window.input == window.output && window.strides == Shape{1, 1, 1} &&
                              window.pads_begin == Shape{0, 0, 0};
    const GemmBlock whole{.rows = geometry.batch * element_count(window.output),
                          .columns = filter_.group_outputs(),
                          .depth = depth,
                          .a_pitch = is_pointwise ? geometry.input_pitch : finder.taps(),
                          .taps = finder.taps(),
                          .panel_stride = finder.taps() * packed * kernels_.panel_width,
                          .c_pitch = geometry.output_pitch};
    const InsideTaps inside(window);
    const bool skips_padding = !kernels_.packs_pairs && depth >= 32 && inside.pays();
    // Narrow groups take turns within a task, while its pixels are in the cache.
    const int64_t groups_in_task = filter_.group_outputs() <= 64 ? filter_.groups : 1;
    const GemmTiling tiling(kernels_, filter_.groups / groups_in_task, whole.rows, whole.columns,
                            finder.taps() * packed * groups_in_task, threads,
                            groups_in_task == 1 && !skips_padding && packed % kPackedRun == 0);
    const RowPacking packing(tiling, workspace);
    const int64_t zero_count = is_pointwise ? 0 : std::max(depth, filter_.inputs());
    const auto zeros = workspace.add<float>(zero_count);
    const auto pointers =
        workspace.add<const float*>(is_pointwise ? 0 : tiling.most_rows() * finder.taps(), tiling.threads());
    return [=, this](const ConvData& data) {
      std::fill_n(zeros.in(data.workspace), zero_count, 0.0F);
      packing.forget(data.workspace);
      parallel_for(tiling.threads(), tiling.task_count(), [&](int64_t index, int thread) {
        const GemmTiling::Task task = tiling.task(index);
        const float** rows = pointers.in(data.workspace, thread);
        if (!is_pointwise) finder.find(data.input, zeros.in(data.workspace), task.row, task.rows, rows);
        // The groups share out the fetching of the next task's input.
        const bool is_followed_by_next_rows = !is_pointwise && groups_in_task == filter_.groups &&
                                              whole.rows > whole.columns && task.column + task.columns == whole.columns;
        const int64_t next_first = is_followed_by_next_rows ? finder.reach(task.row + task.rows) : 0;
        const int64_t next_end =
            is_followed_by_next_rows ? finder.reach(std::min(task.row + 2 * task.rows, whole.rows)) : 0;
        const int64_t next_count = (next_end - next_first) / groups_in_task;
        for (int64_t group = task.batch * groups_in_task; group < (task.batch + 1) * groups_in_task; ++group) {
          GemmBlock product = whole;
          product.a_offset = group * filter_.group_inputs;
          product.a = is_pointwise ? data.input + product.a_offset : nullptr;
          product.a_rows = is_pointwise ? nullptr : rows;
          product.b = data.weights + group * group_size;
          product.c = data.output + group * whole.columns;
          product.epilogue = shifted(data.epilogue, 0, group * whole.columns);
          product = part_of(kernels_, product, task);
          if (group + 1 < filter_.groups && groups_in_task > 1) product.next_b = product.b + group_size;
          if (next_count > 0) {
            product.next_a = data.input + next_first + group * next_count;
            product.next_a_count = next_count;
          }
          skips_padding ? inside.multiply(kernels_, product, task.row)
                        : packing.multiply(kernels_, product, task, data.workspace, thread);
        }
      });
    };
  }
};

}  // namespace

int64_t packed_filter_size(const Kernels& kernels, const Filter& filter) {
  return checked_multiply(packed_size(kernels, filter.group_inputs, filter.group_outputs()),
                          filter.taps * filter.groups);
}

void pack_filter(const Kernels& kernels, const Filter& filter, const void* weights, float* packed, int threads) {
  const int64_t depth = filter.taps * filter.group_inputs;
  const int64_t width = kernels.panel_width;
  const int64_t panels = ceil_div(filter.group_outputs(), width);
  const double cost = static_cast<double>(depth * filter.outputs) * kCostOfElement;
  parallel_for(threads_for(cost, threads), filter.groups * panels, [&](int64_t panel, int) {
    const int64_t column = panel % panels * width;
    const int64_t output = panel / panels * filter.group_outputs() + column;
    for (int64_t tap = 0; tap < filter.taps; ++tap) {
      kernels.pack(static_cast<const std::byte*>(weights) + (output * depth + tap) * sizeof(float), filter.taps, depth,
                   filter.group_inputs, std::min(width, filter.group_outputs() - column),
                   packed + (panel * filter.taps + tap) * packed_depth(kernels, filter.group_inputs) * width, 0);
    }
  });
}

ConvAlgorithmPtr make_gemm_conv(const Kernels& kernels, const Filter& filter) {
  return std::make_shared<GemmConv>(kernels, filter);
}

}  // namespace tenspeed::cpu
