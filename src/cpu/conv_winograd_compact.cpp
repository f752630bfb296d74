#include "cpu/winograd_tiles.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kTileGroup = CompactWinograd::kTileGroup;
constexpr int64_t kDepthBlock = CompactWinograd::kDepthBlock;
// The transformed input of a block of tiles stays in L2, and its products about fill L1.
constexpr int64_t kMostInputFloats = 160 << 10;
constexpr int64_t kMostTiles = 20;

/// On a small map, fetching transformed weights takes longer than transforming them again. So they keep their size, and
/// lie by vector of outputs, then by input and tap.
class CompactWinogradConv final : public ConvAlgorithm {
 public:
  using ConvAlgorithm::ConvAlgorithm;

  std::string_view name() const override { return "conv_winograd4_compact"; }
  int64_t packed_size() const override { return checked_multiply(vectors(), vector_size()); }

  void pack(const void* weights, float* packed, int threads) const override {
    const int64_t lanes = kernels_.lanes;
    const int64_t depth = 9 * filter_.group_inputs;
    threads = threads_for(static_cast<double>(packed_size()) * kCostOfElement, threads);
    parallel_for(threads, vectors(), [&](int64_t vector, int) {
      float* target = packed + vector * vector_size();
      if (outputs_in(vector) < lanes) std::fill_n(target, vector_size(), 0.0F);
      kernels_.copy(static_cast<const float*>(weights) + vector * vector_size(), 1, depth, target, lanes, 1, depth,
                    outputs_in(vector));
    });
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const override {
    const WinogradTiles tiles(geometry, kernels_.winograd4);
    const int64_t channels = filter_.group_inputs;
    const int64_t tile_floats = kPoints * round_up(channels, kDepthBlock);
    const int64_t most_tiles =
        std::clamp(kMostInputFloats / tile_floats, 2 * kTileGroup, kMostTiles) / kTileGroup * kTileGroup;
    const int64_t room = std::min(most_tiles, round_up(tiles.count(), kTileGroup));
    threads = threads_for(static_cast<double>(room * tile_floats) * static_cast<double>(filter_.outputs), threads);
    const auto zeros = workspace.add<float>(channels);
    const auto inputs = workspace.add<float>(room * tile_floats);
    const auto products = workspace.add<float>(room * kPoints * kernels_.lanes, threads);

    return [=, this](const ConvData& data) {
      std::fill_n(zeros.in(data.workspace), channels, 0.0F);
      for (int64_t first = 0; first < tiles.count(); first += most_tiles) {
        const int64_t count = std::min(most_tiles, tiles.count() - first);
        const int64_t padded = round_up(count, kTileGroup);
        parallel_for(threads, padded, [&](int64_t i, int) {
          WinogradTiles::Pixels pixels;
          tiles.find_pixels(first + std::min(i, count - 1), data.input, zeros.in(data.workspace), pixels);
          transform_input(pixels, inputs.in(data.workspace) + i * kPoints * kDepthBlock, padded);
        });
        parallel_for(threads, vectors(), [&](int64_t vector, int thread) {
          float* sums = products.in(data.workspace, thread);
          kernels_.compact_winograd(
              {data.weights + vector * vector_size(), inputs.in(data.workspace), sums, padded, channels});
          for (int64_t i = 0; i < count; ++i) {
            tiles.finish(first + i, data, vector * kernels_.lanes, outputs_in(vector),
                         sums + i * kPoints * kernels_.lanes, kernels_.lanes);
          }
        });
      }
    };
  }

 private:
  int64_t vectors() const { return ceil_div(filter_.outputs, kernels_.lanes); }
  int64_t vector_size() const { return 9 * filter_.group_inputs * kernels_.lanes; }
  int64_t outputs_in(int64_t vector) const {
    return std::min(kernels_.lanes, filter_.outputs - vector * kernels_.lanes);
  }

  void transform_input(const WinogradTiles::Pixels& pixels, float* target, int64_t tiles) const {
    for (int64_t channel = 0; channel < filter_.group_inputs; channel += kDepthBlock) {
      const float* from[kPoints];
      for (int64_t point = 0; point < kPoints; ++point) from[point] = pixels[point] + channel;
      kernels_.winograd4.transform_input(from, std::min(kDepthBlock, filter_.group_inputs - channel),
                                         target + channel * tiles * kPoints, kDepthBlock);
    }
  }
};

}  // namespace

ConvAlgorithmPtr make_compact_winograd_conv(const Kernels& kernels, const Filter& filter) {
  return std::make_shared<CompactWinogradConv>(kernels, filter);
}

}  // namespace tenspeed::cpu
