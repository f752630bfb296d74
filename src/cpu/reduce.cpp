#include "core/convert.h"
#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/inference.h"

namespace tenspeed::cpu {
namespace {

/// Sums, means and maxima over one run of neighbouring axes. Global pooling is one of them.
class Reduce final : public Kernel {
 public:
  Reduce(const Operation& operation, const Kernels& kernels) : kernels_(kernels), operation_(operation) {}

  std::string_view name() const override { return "reduce"; }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override {
    return is_float(inputs[0]) && inputs[0].size() > 0 && reduced_run(inputs);
  }

  Layout input_layout(size_t input, Inputs inputs) const override {
    return input == 0 && sums_pixels(inputs) ? Layout::ChannelsLast : Layout::Dense;
  }

  Launch prepare(Inputs inputs, Outputs /*outputs*/, int threads) const override {
    const Operand& x = inputs[0];
    const auto [first_axis, end_axis] = reduced_run(inputs).value();
    const int64_t count = product(x.shape, first_axis, end_axis);
    const bool pixels = sums_pixels(inputs);
    const int64_t width = pixels ? x.shape[1] : product(x.shape, end_axis, x.rank());
    const int64_t pitch = pixels ? pixel_pitch(x) : width;
    const int64_t outer = x.size() / count / width;
    const float scale = operation_.is("ReduceSum") ? 1 : 1 / static_cast<float>(count);
    threads = threads_for(static_cast<double>(x.size()) * kCostOfElement / 2, threads);
    // Strips of columns go down all the rows, which are summed in bands to keep the rounding small.
    constexpr int64_t kStrip = 64;
    const int64_t band = pixels ? x.shape.back() : x.shape[end_axis - 1];
    const int64_t strips = ceil_div(width, kStrip);
    return {[=, this, takes_max = is_max()](const Frame& frame) {
      parallel_ranges(threads, outer * strips, [&](int64_t first, int64_t end, int) {
        for (int64_t index = first; index < end; ++index) {
          const int64_t column = index % strips * kStrip;
          const float* source = frame.input(0) + index / strips * count * pitch + column;
          float* target = frame.output() + index / strips * width + column;
          const PixelPatch patch{source, count / band, band * pitch, band, pitch, std::min(kStrip, width - column)};
          if (pitch == 1) {
            *target = takes_max ? kernels_.largest(source, count) : kernels_.sum(source, count) * scale;
          } else if (takes_max) {
            kernels_.patch_max(patch, target);
          } else {
            kernels_.patch_sum(patch, scale, target);
          }
        }
      });
    }};
  }

 private:
  bool is_max() const { return operation_.is("GlobalMaxPool") || operation_.is("ReduceMax"); }

  /// The first reduced axis and the one after the last; nothing if there are gaps, or no axes are named.
  std::optional<std::pair<size_t, size_t>> reduced_run(Inputs inputs) const {
    const size_t rank = inputs[0].rank();
    if (operation_.is("GlobalAveragePool") || operation_.is("GlobalMaxPool"))
      return rank > 2 ? std::optional(std::pair<size_t, size_t>(2, rank)) : std::nullopt;
    const Operand* given = optional_operand(inputs, 1);
    const std::span<const int64_t> attribute = operation_.get_ints("axes");
    Shape axes = given != nullptr ? to_ints(*given->known) : Shape(attribute.begin(), attribute.end());
    for (int64_t& axis : axes) axis = static_cast<int64_t>(resolve_axis(axis, static_cast<int64_t>(rank)));
    std::ranges::sort(axes);
    const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
    if (axes.empty() || std::ranges::adjacent_find(axes, is_gap) != axes.end()) return std::nullopt;
    return std::pair<size_t, size_t>(axes.front(), axes.back() + 1);
  }

  /// Whether it reduces all the spatial axes of a tensor that lies channels-last.
  bool sums_pixels(Inputs inputs) const {
    const Operand& x = inputs[0];
    return reduced_run(inputs) == std::pair<size_t, size_t>(2, x.rank()) &&
           satisfies(Layout::ChannelsLast, x.shape, x.strides);
  }

  const Kernels& kernels_;
  Operation operation_;
};

}  // namespace

KernelPtr lower_reduce(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  const bool is_sum = op.is("GlobalAveragePool") || op.is("ReduceMean") || op.is("ReduceSum");
  const bool is_max = op.is("GlobalMaxPool") || op.is("ReduceMax");
  return (is_sum || is_max) && may_be_float(node.input(0)) ? std::make_shared<Reduce>(op, lowering.kernels) : nullptr;
}

}  // namespace tenspeed::cpu
