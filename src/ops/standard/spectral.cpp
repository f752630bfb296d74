// Fourier transforms, and the windows and filter banks that go with them.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/fourier.h"

namespace tenspeed {
namespace {

using Signal = FourierTransform::Signal;

/// The value of an input that holds one integer.
Dim integer_input(const Inference& node, size_t input, std::string_view name, int64_t least) {
  expect_dtype(node, input, name, {DType::Int32, DType::Int64});
  expect_one_element(node, input, name);
  const std::optional<Dims> contents = node.contents(input);
  const Dim value = contents ? contents->front() : Dim::unknown();
  require(!value.is_constant() || value.value() >= least, "{} must be {} or more, got {}", name, least, value);
  return value;
}

void expect_real_or_complex(const Inference& node) {
  const Dim& parts = node.dims(0).back();
  require(!differ(parts, 1) || !differ(parts, 2), "the last axis must be 1 (real) or 2 (complex), got {}",
          node.dims(0));
}

/// Where the values of one signal lie in a tensor. Each has one part if real, and two if complex.
struct Line {
  int64_t first;
  int64_t step;
  int64_t count;
  int64_t parts;
};

/// Cuts the line, or pads it with zeros, to the signal's length.
void read_line(const Tensor& tensor, const Line& line, Signal& signal) {
  std::ranges::fill(signal, 0);
  for (int64_t i = 0; i < std::min<int64_t>(line.count, std::ssize(signal)); ++i) {
    const double* value = tensor.data<double>() + (line.first + i * line.step) * line.parts;
    signal[i] = {value[0], line.parts == 2 ? value[1] : 0};
  }
}

void write_line(const Signal& signal, Tensor& tensor, const Line& line) {
  for (int64_t i = 0; i < line.count; ++i) {
    double* value = tensor.data<double>() + (line.first + i * line.step) * line.parts;
    value[0] = signal[i].real();
    if (line.parts == 2) value[1] = signal[i].imag();
  }
}

/// The first and the middle bin of a real signal's spectrum are real, but for rounding error. Its sign decides whether
/// a negative bin has the phase pi or -pi, and vocoders that take the phase as a feature are trained on pi.
void settle_real_bins(Signal& spectrum) {
  spectrum[0].imag(std::abs(spectrum[0].imag()));
  const size_t middle = spectrum.size() / 2;
  if (spectrum.size() % 2 == 0) spectrum[middle].imag(std::abs(spectrum[middle].imag()));
}

int64_t default_dft_axis(const Operation& op) { return op.opset < 20 ? op.get_int("axis", 1) : -2; }

void dft_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 2);
  expect_real_or_complex(node);
  const bool one_sided = node.op.get_bool("onesided");
  const bool gives_real = one_sided && node.op.get_bool("inverse");
  const Dim given_axis = node.has_input(2) ? integer_input(node, 2, "axis", -node.rank(0)) : default_dft_axis(node.op);
  Dims y = node.dims(0);
  if (given_axis.is_constant()) {
    const size_t axis = resolve_axis(given_axis.value(), node.rank(0));
    require(axis + 1 < y.size(), "the axis must not be the last, which holds the real and imaginary parts");
    const Dim natural = gives_real ? (y[axis] - 1) * 2 : y[axis];
    const Dim length = node.has_input(1) ? integer_input(node, 1, "dft_length", 1) : natural;
    require(!length.is_constant() || length.value() > 0, "the signal's length must be positive, got {}", length);
    y[axis] = one_sided && !gives_real ? floor_div(length, 2) + 1 : length;
  } else {
    std::ranges::fill(y, Dim::unknown());
  }
  y.back() = gives_real ? 1 : 2;
  node.set_dims(0, y);
}

void dft(Call& call) {
  const Tensor x = convert(call.input(0), DType::Float64);
  Tensor y(DType::Float64, call.output().shape());
  const size_t axis = resolve_axis(call.has_input(2) ? int_at(call.input(2)) : default_dft_axis(call.op), x.rank());
  const int64_t x_count = x.shape()[axis];
  const int64_t y_count = y.shape()[axis];
  const int64_t length =
      call.has_input(1) ? int_at(call.input(1)) : std::max(x_count * (y.shape().back() - 1), y_count);
  const int64_t inner = product(x.shape(), axis + 1, x.rank() - 1);
  const FourierTransform transform(length);
  Signal signal(length);
  for (int64_t line = 0; line < product(x.shape(), 0, axis) * inner; ++line) {
    read_line(x, {line / inner * x_count * inner + line % inner, inner, x_count, x.shape().back()}, signal);
    if (y.shape().back() == 1) {
      for (int64_t i = 1; 2 * i < length; ++i) signal[length - i] = std::conj(signal[i]);
    }
    if (call.op.get_bool("inverse")) {
      transform.inverse(signal);
    } else {
      transform.forward(signal);
      if (x.shape().back() == 1) settle_real_bins(signal);
    }
    write_line(signal, y, {line / inner * y_count * inner + line % inner, inner, y_count, y.shape().back()});
  }
  convert_into(y, call.output());
}

enum StftInput : uint8_t { kSignal, kFrameStep, kWindow, kFrameLength };

void stft_shapes(Inference& node) {
  expect_float(node, kSignal, "the signal");
  const Dims& x = node.dims(kSignal);
  // Published models leave out the last axis of a real signal.
  if (x.size() != 2) {
    expect_rank(node, kSignal, "the signal", 3);
    expect_real_or_complex(node);
  }
  expect_dtype(node, kWindow, "the window", {node.dtype(kSignal)});
  expect_rank(node, kWindow, "the window", 1);
  Dim length = node.has_input(kWindow) ? node.dims(kWindow)[0] : x[1];
  if (node.has_input(kFrameLength)) length = integer_input(node, kFrameLength, "frame_length", 1);
  expect_dims(node, kWindow, "the window", {length});
  const Dim spare = x[1] - length;
  require(length != 0 && (!spare.is_constant() || spare.value() >= 0),
          "the frame length must be between 1 and the signal's {}, got {}", x[1], length);
  const Dim frames = floor_div(spare, integer_input(node, kFrameStep, "frame_step", 1)) + 1;
  node.set_dims(0, {x[0], frames, node.op.get_bool("onesided", true) ? floor_div(length, 2) + 1 : length, 2});
}

void stft(Call& call) {
  const Tensor x = convert(call.input(kSignal), DType::Float64);
  const Tensor window = call.has_input(kWindow) ? convert(call.input(kWindow), DType::Float64) : Tensor();
  Tensor y(DType::Float64, call.output().shape());
  int64_t length = call.has_input(kWindow) ? window.size() : x.shape()[1];
  if (call.has_input(kFrameLength)) length = int_at(call.input(kFrameLength));
  const int64_t step = int_at(call.input(kFrameStep));
  const int64_t frames = y.shape()[1];
  const int64_t bins = y.shape()[2];
  const FourierTransform transform(length);
  Signal signal(length);
  for (int64_t frame = 0; frame < y.shape()[0] * frames; ++frame) {
    read_line(x, {frame / frames * x.shape()[1] + frame % frames * step, 1, length, x.rank() == 3 ? x.shape()[2] : 1},
              signal);
    for (int64_t i = 0; i < window.size(); ++i) signal[i] *= window.data<double>()[i];
    transform.forward(signal);
    if (x.rank() == 2 || x.shape()[2] == 1) settle_real_bins(signal);
    write_line(signal, y, {frame * bins, 1, bins, 2});
  }
  convert_into(y, call.output());
}

void requested_type(Inference& node) { node.set_dtype(0, node.op.get_dtype("output_datatype", DType::Float32)); }

void window_shapes(Inference& node) { node.set_dims(0, {integer_input(node, 0, "size", 0)}); }

/// `a - b * cos(t) + c * cos(2 * t)` over one turn.
void cosine_window(Call& call, double a, double b, double c) {
  Tensor y(DType::Float64, call.output().shape());
  const auto period =
      static_cast<double>(std::max<int64_t>(y.size() - (call.op.get_bool("periodic", true) ? 0 : 1), 1));
  for (int64_t i = 0; i < y.size(); ++i) {
    const double t = 2 * std::numbers::pi * static_cast<double>(i) / period;
    y.data<double>()[i] = a - b * std::cos(t) + c * std::cos(2 * t);
  }
  convert_into(y, call.output());
}

void hamming_window(Call& call) {
  if (call.op.opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  cosine_window(call, call.op.get_float("alpha", 0.54F), call.op.get_float("beta", 0.46F), 0);
}

void mel_shapes(Inference& node) {
  integer_input(node, 2, "sample_rate", 1);
  for (const size_t i : {3, 4}) {
    expect_float(node, i, "an edge frequency");
    expect_one_element(node, i, "an edge frequency");
  }
  node.set_dims(0,
                {floor_div(integer_input(node, 1, "dft_length", 1), 2) + 1, integer_input(node, 0, "num_mel_bins", 0)});
}

void mel_weight_matrix(Call& call) {
  Tensor y = Tensor::zeros(DType::Float64, call.output().shape());
  const int64_t rows = y.shape()[0];
  const int64_t bands = y.shape()[1];
  // The mel scale's constant factor cancels.
  const double low = std::log1p(double_at(call.input(3)) / 700);
  const double step = (std::log1p(double_at(call.input(4)) / 700) - low) / static_cast<double>(bands + 2);
  const auto bin_of = [&](int64_t point) {
    const double hertz = 700 * std::expm1(low + static_cast<double>(point) * step);
    const double bin = std::floor((double_at(call.input(1)) + 1) * hertz / double_at(call.input(2)));
    require(bin >= 0 && bin < static_cast<double>(rows), "{} Hz is outside the spectrum", hertz);
    return static_cast<int64_t>(bin);
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t centre = bin_of(band + 1);
    const int64_t edges[] = {bin_of(band), bin_of(band + 2)};
    y.data<double>()[centre * bands + band] = 1;
    for (int64_t bin = edges[0] + 1; bin < edges[1]; ++bin) {
      const int64_t edge = edges[bin <= centre ? 0 : 1];
      y.data<double>()[bin * bands + band] = static_cast<double>(bin - edge) / static_cast<double>(centre - edge);
    }
  }
  convert_into(y, call.output());
}

}  // namespace

void register_spectral(OpRegistry& ops) {
  ops.add("DFT", {.since = 17,
                  .inputs = {1, 3},
                  .attributes = "axis inverse onesided",
                  .shape_inputs = {1, 2},
                  .shapes = dft_shapes,
                  .compute = dft});
  ops.add("STFT", {.since = 17,
                   .inputs = {2, 4},
                   .attributes = "onesided",
                   .shape_inputs = {kFrameStep, kFrameLength},
                   .shapes = stft_shapes,
                   .compute = stft});
  ops.add("MelWeightMatrix", {.since = 17,
                              .inputs = {5},
                              .attributes = "output_datatype",
                              .shape_inputs = {0, 1},
                              .types = requested_type,
                              .shapes = mel_shapes,
                              .compute = mel_weight_matrix});
  Schema window{.since = 17,
                .attributes = "output_datatype periodic",
                .shape_inputs = {0},
                .types = requested_type,
                .shapes = window_shapes};
  window.compute = [](Call& call) { cosine_window(call, 0.5, 0.5, 0); };
  ops.add("HannWindow", window);
  window.compute = [](Call& call) { cosine_window(call, 0.42, 0.5, 0.08); };
  ops.add("BlackmanWindow", window);
  window.compute = hamming_window;
  window.attributes = "alpha beta output_datatype periodic";
  ops.add("HammingWindow", window);
}

}  // namespace tenspeed
