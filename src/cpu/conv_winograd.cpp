#include <utility>

#include "cpu/gemm.h"
#include "cpu/winograd_tiles.h"

namespace tenspeed::cpu {
namespace {

// Output channels are multiplied and transformed back this many at a time, which is a whole number of panels.
constexpr int64_t kChunk = 64;
// Added to the distance between points, so that they fall into different sets of the cache.
constexpr int64_t kSkew = 16;

/// The weights lie by chunk, then a packed matrix for each point, so a run reads them from start to end.
class WinogradConv final : public ConvAlgorithm {
 public:
  WinogradConv(const Kernels& kernels, const Filter& filter, const Winograd& transforms)
      : ConvAlgorithm(kernels, filter),
        transforms_(transforms),
        side_((transforms.tile - 1) * transforms.stride + 3),
        points_(side_ * side_),
        weights_side_(transforms.tile + 2),
        matrices_(weights_side_ * weights_side_),
        channels_(filter.group_inputs) {}

  std::string_view name() const override {
    if (transforms_.stride == 2) return "conv_winograd4_strided";
    return transforms_.tile == 4 ? "conv_winograd4" : "conv_winograd2";
  }
  int64_t packed_size() const override { return cpu::packed_size(kernels_, matrices_ * channels_, filter_.outputs); }

  void pack(const void* weights, float* packed, int threads) const override {
    const int64_t width = kernels_.panel_width;
    threads = threads_for(static_cast<double>(packed_size()) * kCostOfElement, threads);
    parallel_for(threads, ceil_div(filter_.outputs, width), [&](int64_t panel, int) {
      constexpr int64_t kChannels = 8;
      float taps[kChannels * 9 * kChunk];
      const int64_t column = panel * width;
      const int64_t chunk = column / kChunk * kChunk;
      float* target = packed + (chunk * matrices_ + column - chunk) * channels_;
      for (int64_t first = 0; first < channels_; first += kChannels) {
        const int64_t count = std::min(kChannels, channels_ - first);
        kernels_.pack(static_cast<const std::byte*>(weights) + (column * channels_ + first) * 9 * sizeof(float), 1,
                      channels_ * 9, count * 9, std::min(width, filter_.outputs - column), taps, 0);
        for (int64_t c = 0; c < count; ++c) {
          transforms_.transform_weights(taps + c * 9 * width, width, target + (first + c) * width, point_size(chunk),
                                        width);
        }
      }
    });
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const override {
    Tiles tiles{WinogradTiles(geometry, transforms_)};
    const int64_t count = tiles.all.count();
    threads =
        threads_for(static_cast<double>(count * points_) * static_cast<double>(channels_ * filter_.outputs), threads);
    // A block of tiles should keep its transformed input in L2, yet be tall enough to repay streaming the weights.
    constexpr int64_t kFloatsInCache = 65536;
    constexpr int64_t kLeastTiles = 24;
    const int64_t unit = kernels_.tile_rows;
    const int64_t most =
        std::max(kFloatsInCache / (points_ * (channels_ + std::min(filter_.outputs, kChunk))), kLeastTiles);
    const int64_t chunks = ceil_div(filter_.outputs, kChunk);
    int64_t blocks = ceil_div(count, count <= 2 * kLeastTiles ? count : round_up(most, unit));
    // With few blocks the threads share each one, and take a chunk of the outputs each.
    const bool shares_blocks = threads > 1 && blocks < 2 * threads && chunks >= threads;
    if (!shares_blocks) blocks = std::min(round_up(blocks, threads), ceil_div(count, unit));
    const int64_t units = ceil_div(count, unit);
    const int64_t most_tiles = std::min(count, ceil_div(units, blocks) * unit);
    tiles.input_pitch = round_up(channels_, kernels_.lanes);
    tiles.input_stride = most_tiles * tiles.input_pitch + kSkew;
    tiles.product_pitch = std::min(kChunk, round_up(filter_.outputs, kernels_.lanes));
    tiles.product_stride = most_tiles * tiles.product_pitch + kSkew;
    const auto zeros = workspace.add<float>(channels_);
    const auto inputs = workspace.add<float>(points_ * tiles.input_stride, shares_blocks ? 1 : threads);
    const auto products = workspace.add<float>(points_ * tiles.product_stride, threads);

    return [=, this](const ConvData& data) {
      std::fill_n(zeros.in(data.workspace), channels_, 0.0F);
      const int inner_threads = shares_blocks ? threads : 1;
      parallel_for(shares_blocks ? 1 : threads, blocks, [&](int64_t block, int owner) {
        const int64_t first = units * block / blocks * unit;
        const int64_t size = std::min(count, units * (block + 1) / blocks * unit) - first;
        float* transformed = inputs.in(data.workspace, owner);
        parallel_for(inner_threads, size, [&](int64_t i, int) {
          WinogradTiles::Pixels pixels;
          tiles.all.find_pixels(first + i, data.input, zeros.in(data.workspace), pixels);
          transforms_.transform_input(pixels.data(), channels_, transformed + i * tiles.input_pitch,
                                      tiles.input_stride);
        });
        parallel_for(inner_threads, chunks, [&](int64_t chunk, int helper) {
          float* product = products.in(data.workspace, owner + helper);
          multiply_chunk(tiles, data.weights, chunk * kChunk, transformed, size, product);
          for (int64_t i = 0; i < size; ++i) {
            tiles.all.finish(first + i, data, chunk * kChunk, chunk_width(chunk * kChunk),
                             product + i * tiles.product_pitch, tiles.product_stride);
          }
        });
      });
    };
  }

 private:
  struct Tiles {
    WinogradTiles all;
    // A pitch is between tiles, and a stride between points.
    int64_t input_pitch = 0;
    int64_t input_stride = 0;
    int64_t product_pitch = 0;
    int64_t product_stride = 0;
  };

  int64_t chunk_width(int64_t chunk) const { return std::min(kChunk, filter_.outputs - chunk); }
  int64_t point_size(int64_t chunk) const { return cpu::packed_size(kernels_, channels_, chunk_width(chunk)); }

  void multiply_chunk(const Tiles& tiles, const float* weights, int64_t chunk, const float* transformed, int64_t size,
                      float* product) const {
    const int64_t step = point_size(chunk);
    GemmBlock block{.rows = size,
                    .columns = round_up(chunk_width(chunk), kernels_.lanes),
                    .depth = channels_,
                    .a_pitch = tiles.input_pitch,
                    .panel_stride = channels_ * kernels_.panel_width,
                    .c_pitch = tiles.product_pitch};
    const auto sharing_end = [&](int64_t place) { return place + 1 == weights_side_ ? side_ : place + 1; };
    block.next_b = weights + chunk * matrices_ * channels_;
    for (int64_t row = 0; row < weights_side_; ++row) {
      for (int64_t column = 0; column < weights_side_; ++column) {
        block.b = std::exchange(block.next_b, block.next_b + step);
        for (int64_t y = row; y < sharing_end(row); ++y) {
          for (int64_t x = column; x < sharing_end(column); ++x) {
            block.a = transformed + (y * side_ + x) * tiles.input_stride;
            block.c = product + (y * side_ + x) * tiles.product_stride;
            multiply(kernels_, block);
          }
        }
      }
    }
  }

  const Winograd& transforms_;
  int64_t side_;
  int64_t points_;
  int64_t weights_side_;
  int64_t matrices_;
  int64_t channels_;
};

}  // namespace

ConvAlgorithmPtr make_winograd_conv(const Kernels& kernels, const Filter& filter, const Winograd& transforms) {
  return std::make_shared<WinogradConv>(kernels, filter, transforms);
}

}  // namespace tenspeed::cpu
