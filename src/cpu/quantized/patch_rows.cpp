#include "cpu/quantized/patch_rows.h"

#include <cstring>

#include "ops/support/window_runs.h"

namespace tenspeed::cpu {

/// One kernel row of neighbouring outputs.
struct PatchRows::Line {
  const QuantizedKernels& kernels;
  const uint8_t* input;  ///< null over the padding
  uint8_t flip;
  uint8_t padding;
  RowsOf<uint8_t> target;
  int64_t origin;  ///< the output that the target starts with

  uint8_t* at(int64_t output) const { return target.first + (output - origin) * target.pitch; }
  void pad(int64_t first, int64_t end, int64_t offset, int64_t bytes) const {
    for (int64_t x = first; x < end; ++x) std::memset(at(x) + offset, padding, bytes);
  }
};

PatchRows::PatchRows(const Window& window, int64_t channels, int64_t pixel_pitch)
    : z_(sliding_axis(window, 0)),
      y_(sliding_axis(window, 1)),
      x_(sliding_axis(window, 2)),
      channels_(channels),
      pitch_(pixel_pitch),
      are_pixels_(window.kernel == Shape{1, 1, 1} && window.input == window.output &&
                  window.strides == Shape{1, 1, 1} && window.pads_begin == Shape{0, 0, 0}) {
  for (int64_t tap = 0; tap < x_.kernel; ++tap) {
    const StepRange steps = steps_inside(tap * x_.dilation - x_.pad, x_.stride, x_.output, x_.input);
    inside_.push_back({steps.first, steps.first + steps.count});
  }
  if (x_.dilation == 1 && pitch_ == channels_) {
    whole_ = {std::max(inside_.front().first, inside_.back().first), std::min(inside_.front().end, inside_.back().end)};
  }
}

void PatchRows::gather_line(const Line& line, int64_t first, int64_t end) const {
  if (line.input == nullptr) return line.pad(first, end, 0, x_.kernel * channels_);
  const auto copy = [&](int64_t from, int64_t to, int64_t tap, int64_t taps) {
    if (from >= to) return;
    const uint8_t* source = line.input + (from * x_.stride + tap * x_.dilation - x_.pad) * pitch_;
    line.kernels.copy_bytes({source, x_.stride * pitch_}, 1, {line.at(from) + tap * channels_, line.target.pitch}, 1,
                            to - from, taps * channels_, line.flip);
  };
  const auto tap_by_tap = [&](int64_t from, int64_t to) {
    for (int64_t tap = 0; tap < x_.kernel && from < to; ++tap) {
      const int64_t left = std::clamp(inside_[tap].first, from, to);
      const int64_t right = std::clamp(inside_[tap].end, left, to);
      line.pad(from, left, tap * channels_, channels_);
      copy(left, right, tap, 1);
      line.pad(right, to, tap * channels_, channels_);
    }
  };
  const int64_t left = std::clamp(whole_.first, first, end);
  const int64_t right = std::clamp(whole_.end, left, end);
  tap_by_tap(first, left);
  copy(left, right, 0, x_.kernel);
  tap_by_tap(right, end);
}

void PatchRows::gather(const QuantizedKernels& kernels, const uint8_t* input, int64_t first, int64_t count,
                       uint8_t flip, uint8_t padding, RowsOf<uint8_t> target) const {
  for (int64_t done = 0; done < count;) {
    const int64_t output_line = (first + done) / x_.output;
    const int64_t x = (first + done) % x_.output;
    const int64_t end = std::min(x_.output, x + count - done);
    const int64_t plane = output_line / y_.output;
    Line line{kernels, nullptr, flip, padding, {target.first + done * target.pitch, target.pitch}, x};
    for (int64_t kz = 0; kz < z_.kernel; ++kz) {
      const int64_t z = plane % z_.output * z_.stride + kz * z_.dilation - z_.pad;
      for (int64_t ky = 0; ky < y_.kernel; ++ky, line.target.first += x_.kernel * channels_) {
        const int64_t y = output_line % y_.output * y_.stride + ky * y_.dilation - y_.pad;
        const bool is_inside = z >= 0 && z < z_.input && y >= 0 && y < y_.input;
        line.input =
            is_inside ? input + ((plane / z_.output * z_.input + z) * y_.input + y) * x_.input * pitch_ : nullptr;
        gather_line(line, x, end);
      }
    }
    done += end - x;
  }
}

}  // namespace tenspeed::cpu
