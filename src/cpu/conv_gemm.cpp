#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"

namespace tenspeed::cpu {
namespace {

/// Points each tap of a run of output pixels at its input pixel, or at zeros.
class TapFinder {
 public:
  TapFinder(const Window& window, int64_t pitch) : window_(window), pitch_(pitch) {
    for (Shape tap(3); offsets_.empty() || next_index(tap, window.kernel);) {
      offsets_.push_back(
          pixel_offset(tap[0] * window.dilations[0], tap[1] * window.dilations[1], tap[2] * window.dilations[2]));
    }
  }

  int64_t taps() const { return std::ssize(offsets_); }

  /// About how far into the input the first `pixels` outputs read.
  int64_t reach(int64_t pixels) const {
    const Window& w = window_;
    const int64_t line = pixels / w.output[2];
    const int64_t plane = line / w.output[1];
    const int64_t z = plane / w.output[0] * w.input[0] + plane % w.output[0] * w.strides[0];
    const int64_t y = std::min(line % w.output[1] * w.strides[1], w.input[1]);
    return pixel_offset(z, y, 0) + pixels % w.output[2] * pixel_offset(0, w.strides[1], 0) / w.output[2] +
           pixel_offset(0, std::max<int64_t>(w.kernel[1] - w.pads_begin[1] - w.strides[1], 0), 0);
  }

  void find(const float* input, const float* zeros, int64_t first, int64_t count, const float** pointers) const {
    const Window& w = window_;
    for (int64_t done = 0; done < count;) {
      const int64_t line = (first + done) / w.output[2];
      const int64_t z = line / w.output[1] % w.output[0] * w.strides[0] - w.pads_begin[0];
      const int64_t y = line % w.output[1] * w.strides[1] - w.pads_begin[1];
      const int64_t image = line / w.output[1] / w.output[0];
      const bool line_is_inside = is_inside(0, z) && is_inside(1, y);
      for (int64_t column = (first + done) % w.output[2]; column < w.output[2] && done < count; ++column, ++done) {
        const int64_t x = column * w.strides[2] - w.pads_begin[2];
        const int64_t origin = pixel_offset(image * w.input[0] + z, y, x);
        if (line_is_inside && is_inside(2, x)) {
          for (const int64_t offset : offsets_) *pointers++ = input + origin + offset;
          continue;
        }
        const int64_t* offset = offsets_.data();
        for (int64_t kz = 0; kz < w.kernel[0]; ++kz) {
          for (int64_t ky = 0; ky < w.kernel[1]; ++ky) {
            const bool row_is_inside = has_tap(0, z, kz) && has_tap(1, y, ky);
            for (int64_t kx = 0; kx < w.kernel[2]; ++kx, ++offset) {
              *pointers++ = row_is_inside && has_tap(2, x, kx) ? input + (origin + *offset) : zeros;
            }
          }
        }
      }
    }
  }

 private:
  int64_t pixel_offset(int64_t z, int64_t y, int64_t x) const {
    return ((z * window_.input[1] + y) * window_.input[2] + x) * pitch_;
  }
  bool has_tap(size_t axis, int64_t start, int64_t tap) const {
    const int64_t at = start + tap * window_.dilations[axis];
    return at >= 0 && at < window_.input[axis];
  }
  bool is_inside(size_t axis, int64_t start) const {
    return start >= 0 && has_tap(axis, start, window_.kernel[axis] - 1);
  }

  Window window_;
  int64_t pitch_;
  std::vector<int64_t> offsets_;
};

class GemmConv final : public ConvAlgorithm {
 public:
  using ConvAlgorithm::ConvAlgorithm;

  std::string_view name() const override {
    if (kernels_.packs_pairs) return "conv_bf16";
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
    // Narrow groups take turns within a task, while its pixels are in the cache.
    const int64_t groups_in_task = filter_.group_outputs() <= 64 ? filter_.groups : 1;
    const GemmTiling tiling(kernels_, filter_.groups / groups_in_task, whole.rows, whole.columns,
                            finder.taps() * packed * groups_in_task, threads,
                            groups_in_task == 1 && packed % kPackedRun == 0);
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
        for (int64_t group = task.batch * groups_in_task; group < (task.batch + 1) * groups_in_task; ++group) {
          GemmBlock product = whole;
          product.a_offset = group * filter_.group_inputs;
          product.a = is_pointwise ? data.input + product.a_offset : nullptr;
          product.a_rows = is_pointwise ? nullptr : rows;
          product.b = data.weights + group * group_size;
          product.c = data.output + group * whole.columns;
          product.epilogue = shifted(data.epilogue, 0, group * whole.columns);
          product = part_of(kernels_, product, task);
          if (!is_pointwise && filter_.groups == 1 && whole.rows > whole.columns &&
              task.column + task.columns == whole.columns) {
            const int64_t from = finder.reach(task.row + task.rows);
            product.next_a = data.input + from;
            product.next_a_count = finder.reach(std::min(task.row + 2 * task.rows, whole.rows)) - from;
          }
          packing.multiply(kernels_, product, task, data.workspace, thread);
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
