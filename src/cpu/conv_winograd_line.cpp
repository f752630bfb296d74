#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kTile = 4;
constexpr int64_t kTaps = 3;
constexpr int64_t kPoints = 6;
// Enough rows to repay streaming the weights, and few enough for one point's input to stay in L2.
constexpr int64_t kMostTiles = 60;
// Added to the length of a row, so that a tile's rows fall into different sets of the cache.
constexpr int64_t kSkew = 16;

/// One row of a transform: the weights of `count` neighbours, from `first` on and `step` apart.
struct Mix {
  int64_t first;
  int64_t step;
  int64_t count;
  float weights[5];
};

// F(4, 3), at the points 0, 1, -1, 2, -2 and infinity.
constexpr Mix kOfWeights[kPoints] = {{0, 1, 1, {1.0F / 4}},
                                     {0, 1, 3, {-1.0F / 6, -1.0F / 6, -1.0F / 6}},
                                     {0, 1, 3, {-1.0F / 6, 1.0F / 6, -1.0F / 6}},
                                     {0, 1, 3, {1.0F / 24, 1.0F / 12, 1.0F / 6}},
                                     {0, 1, 3, {1.0F / 24, -1.0F / 12, 1.0F / 6}},
                                     {2, 1, 1, {1}}};
constexpr Mix kOfInputs[kPoints] = {{0, 2, 3, {4, -5, 1}},     {1, 1, 4, {-4, -4, 1, 1}}, {1, 1, 4, {4, -4, -1, 1}},
                                    {1, 1, 4, {-2, -1, 2, 1}}, {1, 1, 4, {2, -1, -2, 1}}, {1, 2, 3, {4, -5, 1}}};
constexpr Mix kOfProducts[kTile] = {
    {0, 1, 5, {1, 1, 1, 1, 1}}, {1, 1, 4, {1, -1, 2, -2}}, {1, 1, 4, {1, 1, 4, 4}}, {1, 1, 5, {1, -1, 8, -8, 1}}};

/// A kernel along one axis is a sum of kernels of three taps, its sections, which share the transform of their output.
class WinogradLineConv final : public ConvAlgorithm {
 public:
  WinogradLineConv(const Kernels& kernels, const Filter& filter)
      : ConvAlgorithm(kernels, filter),
        sections_(ceil_div(filter.taps, kTaps)),
        depth_(sections_ * filter.group_inputs),
        point_size_(cpu::packed_size(kernels, depth_, filter.outputs)) {}

  std::string_view name() const override { return "conv_winograd_line"; }
  int64_t packed_size() const override { return checked_multiply(kPoints, point_size_); }

  void pack(const void* weights, float* packed, int threads) const override {
    const int64_t width = kernels_.panel_width;
    const int64_t channels = filter_.group_inputs;
    threads = threads_for(static_cast<double>(packed_size()) * kCostOfElement, threads);
    parallel_for(threads, ceil_div(filter_.outputs, width), [&](int64_t panel, int) {
      constexpr int64_t kFloats = 1024;
      float taps[kTaps][kFloats];
      for (int64_t row = 0, count = 0; row < depth_; row += count) {
        const int64_t channel = row % channels;
        count = std::min(kFloats / width, channels - channel);
        for (int64_t i = 0; i < kTaps; ++i) {
          const int64_t tap = row / channels * kTaps + i;
          std::fill_n(taps[i], count * width, 0.0F);
          if (tap >= filter_.taps) continue;
          const int64_t first = (panel * width * channels + channel) * filter_.taps + tap;
          kernels_.pack(static_cast<const std::byte*>(weights) + first * sizeof(float), filter_.taps,
                        channels * filter_.taps, count, std::min(width, filter_.outputs - panel * width), taps[i], 0);
        }
        const auto tap_at = [&](int64_t i) { return taps[i]; };
        for (int64_t point = 0; point < kPoints; ++point) {
          mix(kOfWeights[point], tap_at, count * width, packed + point * point_size_ + (panel * depth_ + row) * width);
        }
      }
    });
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const override {
    const Window& window = geometry.window;
    const auto axis = static_cast<size_t>(std::ranges::max_element(window.kernel) - window.kernel.begin());
    // The axes after this one just put more pixels between its taps.
    const int64_t inner = product(window.input, axis + 1, window.input.size());
    Lines lines{.input = window.input[axis] * inner,
                .output = window.output[axis] * inner,
                .step = checked_multiply(window.dilations[axis], inner),
                .pad = checked_multiply(window.pads_begin[axis], inner),
                .input_pitch = geometry.input_pitch,
                .output_pitch = geometry.output_pitch};
    lines.tiles = winograd_tiles(lines.output, kTile, lines.step);
    const int64_t count = geometry.batch * product(window.input, 0, axis) * lines.tiles;
    threads = threads_for(static_cast<double>(count) * static_cast<double>(packed_size()), threads);
    const int64_t blocks = std::min(round_up(ceil_div(count, kMostTiles), threads), count);
    const int64_t most_tiles = ceil_div(count, blocks);
    const auto zeros = workspace.add<float>(filter_.group_inputs);
    const auto inputs = workspace.add<float>(most_tiles * (depth_ + kSkew), threads);
    const auto products = workspace.add<float>((most_tiles * kPoints + 1) * product_pitch(), threads);
    return [=, this](const ConvData& data) {
      std::fill_n(zeros.in(data.workspace), filter_.group_inputs, 0.0F);
      parallel_for(threads, blocks, [&](int64_t block, int thread) {
        const int64_t first = count * block / blocks;
        convolve(lines, data, first, count * (block + 1) / blocks - first,
                 {zeros.in(data.workspace), inputs.in(data.workspace, thread), products.in(data.workspace, thread)});
      });
    };
  }

 private:
  /// Lengths are in pixels.
  struct Lines {
    int64_t input;
    int64_t output;
    int64_t step;
    int64_t pad;
    int64_t input_pitch;
    int64_t output_pitch;
    int64_t tiles = 0;
  };
  struct Buffers {
    const float* zeros;
    float* inputs;
    float* products;
  };

  int64_t product_pitch() const { return round_up(filter_.outputs, kernels_.lanes) + kSkew; }

  template <class Find>
  void mix(const Mix& row, const Find& find, int64_t count, float* target) const {
    const float* sources[kPoints];
    for (int64_t i = 0; i < row.count; ++i) sources[i] = find(row.first + i * row.step);
    kernels_.weighted_sum(sources, row.weights, row.count, count, target);
  }

  void convolve(const Lines& lines, const ConvData& data, int64_t first, int64_t count, const Buffers& buffers) const {
    const int64_t channels = filter_.group_inputs;
    const int64_t pitch = product_pitch();
    struct {
      int64_t line;
      int64_t start;
    } tiles[kMostTiles];
    for (int64_t t = 0; t < count; ++t) {
      tiles[t] = {(first + t) / lines.tiles, winograd_tile_start((first + t) % lines.tiles, kTile, lines.step)};
    }
    for (int64_t point = 0; point < kPoints; ++point) {
      for (int64_t t = 0; t < count; ++t) {
        for (int64_t section = 0; section < sections_; ++section) {
          const auto pixel = [&](int64_t i) {
            const int64_t x = tiles[t].start + (section * kTaps + i) * lines.step - lines.pad;
            const bool is_inside = x >= 0 && x < lines.input;
            return is_inside ? data.input + (tiles[t].line * lines.input + x) * lines.input_pitch : buffers.zeros;
          };
          mix(kOfInputs[point], pixel, channels, buffers.inputs + t * (depth_ + kSkew) + section * channels);
        }
      }
      multiply(kernels_, {.rows = count,
                          .columns = pitch - kSkew,
                          .depth = depth_,
                          .a = buffers.inputs,
                          .a_pitch = depth_ + kSkew,
                          .b = data.weights + point * point_size_,
                          .panel_stride = depth_ * kernels_.panel_width,
                          .next_b = data.weights + (point + 1) % kPoints * point_size_,
                          .c = buffers.products + point * count * pitch,
                          .c_pitch = pitch});
    }
    float* sums = buffers.products + kPoints * count * pitch;
    for (int64_t t = 0; t < count; ++t) {
      for (int64_t i = 0, x = tiles[t].start; i < kTile && x < lines.output; ++i, x += lines.step) {
        const auto product = [&](int64_t point) { return buffers.products + (point * count + t) * pitch; };
        mix(kOfProducts[i], product, pitch - kSkew, sums);
        const int64_t pixel = tiles[t].line * lines.output + x;
        kernels_.finish(sums, 0, data.output + pixel * lines.output_pitch, 0, 1, filter_.outputs,
                        shifted(data.epilogue, pixel, 0));
      }
    }
  }

  int64_t sections_;
  int64_t depth_;
  int64_t point_size_;
};

}  // namespace

ConvAlgorithmPtr make_winograd_line_conv(const Kernels& kernels, const Filter& filter) {
  return std::make_shared<WinogradLineConv>(kernels, filter);
}

}  // namespace tenspeed::cpu
