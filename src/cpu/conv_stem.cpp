#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"

namespace tenspeed::cpu {
namespace {

// A patch's input and results stay in L2, and its halo is small.
constexpr int64_t kPatchPixels = 512;

/// A tap of a few channels is too short a run. So each patch of the input is copied, padded and channels-last, where a
/// whole row of the kernel is one run. All patches have one shape, and share one table of pointers.
class StemConv final : public ConvAlgorithm {
 public:
  using ConvAlgorithm::ConvAlgorithm;

  std::string_view name() const override { return "conv_stem"; }
  bool copies_input() const override { return true; }
  int64_t packed_size() const override { return packed_filter_size(kernels_, filter_); }
  void pack(const void* weights, float* packed, int threads) const override {
    pack_filter(kernels_, filter_, weights, packed, threads);
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const override {
    Patches p{geometry, sliding_axis(geometry.window, 1), sliding_axis(geometry.window, 2)};
    const int64_t pixels = geometry.batch * p.y.output * p.x.output;
    const auto depth = static_cast<double>(filter_.taps * filter_.group_inputs);
    threads = threads_for(static_cast<double>(pixels * filter_.outputs) * (depth + kCostOfElement), threads);
    // A patch is whole lines, or a piece of one, so that its results are neighbours.
    const int64_t most = std::clamp(std::min(kPatchPixels * 32 / filter_.outputs, ceil_div(pixels, 4 * threads)),
                                    8 * kernels_.tile_rows, kPatchPixels);
    const int64_t across = ceil_div(p.x.output, most);
    p.columns = ceil_div(p.x.output, across);
    p.rows = std::clamp<int64_t>(most / p.x.output, 1, p.y.output);
    p.line_pitch = checked_multiply(reach(p.x, p.columns), filter_.group_inputs);
    const int64_t down = ceil_div(p.y.output, p.rows);
    const auto copies = workspace.add<float>(checked_multiply(reach(p.y, p.rows), p.line_pitch), threads);
    const auto tables = workspace.add<const float*>(p.rows * p.columns * p.y.kernel, threads);
    return [=, this](const ConvData& data) {
      for (int thread = 0; thread < threads; ++thread) *tables.in(data.workspace, thread) = nullptr;
      parallel_for(threads, p.geometry.batch * down * across, [&](int64_t index, int thread) {
        float* copy = copies.in(data.workspace, thread);
        const float** table = tables.in(data.workspace, thread);
        if (*table == nullptr) point_into(p, copy, table);
        convolve(p, data, index / across / down, index / across % down * p.rows, index % across * p.columns, copy,
                 table);
      });
    };
  }

 private:
  struct Patches {
    ConvGeometry geometry;
    SlidingAxis y;
    SlidingAxis x;
    // Of outputs.
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t line_pitch = 0;
  };

  void point_into(const Patches& p, const float* copy, const float** table) const {
    for (int64_t y = 0; y < p.rows; ++y) {
      for (int64_t x = 0; x < p.columns; ++x) {
        const float* corner = copy + y * p.y.stride * p.line_pitch + x * p.x.stride * filter_.group_inputs;
        for (int64_t ky = 0; ky < p.y.kernel; ++ky) *table++ = corner + ky * p.line_pitch;
      }
    }
  }

  void copy_patch(const Patches& p, const float* image, int64_t top, int64_t lines, int64_t left, float* copy) const {
    const Strides& strides = p.geometry.input_strides;
    const int64_t channels = filter_.group_inputs;
    const int64_t width = p.line_pitch / channels;
    const int64_t first = std::clamp<int64_t>(-left, 0, width);
    const int64_t end = std::clamp(p.x.input - left, first, width);
    for (int64_t y = top; y < top + lines; ++y, copy += p.line_pitch) {
      const int64_t count = y >= 0 && y < p.y.input ? end - first : 0;
      std::fill_n(copy, first * channels, 0.0F);
      if (count > 0) {
        kernels_.copy(image + y * strides[3] + (left + first) * strides[4], strides[4], strides[1],
                      copy + first * channels, channels, 1, count, channels);
      }
      std::fill(copy + (first + count) * channels, copy + p.line_pitch, 0.0F);
    }
  }

  void convolve(const Patches& p, const ConvData& data, int64_t image, int64_t y, int64_t x, float* copy,
                const float** table) const {
    const int64_t rows = std::min(p.rows, p.y.output - y);
    copy_patch(p, data.input + image * p.geometry.input_strides[0], y * p.y.stride - p.y.pad, reach(p.y, rows),
               x * p.x.stride - p.x.pad, copy);
    const int64_t pixel = (image * p.y.output + y) * p.x.output + x;
    multiply(kernels_, {.rows = rows * std::clamp<int64_t>(p.x.output - x, 0, p.columns),
                        .columns = filter_.outputs,
                        .depth = p.x.kernel * filter_.group_inputs,
                        .a_pitch = p.y.kernel,
                        .a_rows = table,
                        .taps = p.y.kernel,
                        .b = data.weights,
                        .panel_stride = filter_.taps * filter_.group_inputs * kernels_.panel_width,
                        .c = data.output + pixel * p.geometry.output_pitch,
                        .c_pitch = p.geometry.output_pitch,
                        .epilogue = shifted(data.epilogue, pixel, 0)});
  }
};

}  // namespace

ConvAlgorithmPtr make_stem_conv(const Kernels& kernels, const Filter& filter) {
  return std::make_shared<StemConv>(kernels, filter);
}

}  // namespace tenspeed::cpu
