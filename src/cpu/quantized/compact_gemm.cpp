#include "cpu/quantized/compact_gemm.h"

#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kLongestSpan = 32;
// A block of quantised rows stays in the L2 cache while the weights stream past.
constexpr int64_t kRowBlockBytes = 448 << 10;
// So many rows repay turning a panel into floats, of which this many rows are held.
constexpr int64_t kFloatRowBlock = 192;
constexpr int64_t kExpandedDepth = 512;

}  // namespace

CompactPanel CompactGemm::panel(int64_t index) const {
  CompactPanel panel{weights_.kind, weights_.packed.get() + index * weights_.panel_floats, weights_.bits,
                     weights_.block};
  if (!weights_.scales) return panel;
  const int64_t parameters = index * ceil_div(weights_.depth, weights_.block) * kernels_.floats->panel_width;
  panel.scales = weights_.scales.get() + parameters;
  if (weights_.zeros) panel.zeros = weights_.zeros.get() + parameters;
  return panel;
}

void CompactGemm::multiply_expanded(RowsOf<const float> a, const CompactPanel& panel, RowsOf<float> c, int64_t rows,
                                    int64_t columns, float* expanded) const {
  for (int64_t first = 0; first < weights_.depth; first += kExpandedDepth) {
    const int64_t depth = std::min(kExpandedDepth, weights_.depth - first);
    kernels_.expand_panel(panel, first, depth, expanded);
    kernels_.floats->gemm({.rows = rows,
                           .columns = columns,
                           .depth = depth,
                           .a = a.first + first,
                           .a_pitch = a.pitch,
                           .b = expanded,
                           .panel_stride = depth * kernels_.floats->panel_width,
                           .c = c.first,
                           .c_pitch = c.pitch,
                           .accumulate = first > 0});
  }
}

Launch CompactGemm::prepare(const Operand& input, const Operand& output, const EpilogueOf& epilogue_of,
                            int threads) const {
  const int64_t depth = weights_.depth;
  const int64_t width = kernels_.floats->panel_width;
  const int64_t rows = output.size() / weights_.columns;
  const int64_t a_pitch = row_pitch(input.shape, input.strides);
  const int64_t c_pitch = row_pitch(output.shape, output.strides);
  const bool quantizes = weights_.quantizes_rows;
  const int64_t span = quantizes ? std::min(weights_.block, kLongestSpan) : 1;
  const Spans layout{nullptr, span, ceil_div(depth, span), weights_.bits, weights_.zeros != nullptr};
  const int64_t row_bytes = layout.count * (span + kSpanTrailerBytes);
  const int64_t unit = quantizes ? kernels_.span_tile_rows : kernels_.floats->tile_rows;
  const int64_t most_rows = quantizes ? std::max(kRowBlockBytes / row_bytes, 4 * unit) : kFloatRowBlock;
  const int64_t block_rows = round_up(ceil_div(rows, ceil_div(rows, most_rows)), unit);
  const int64_t panels = ceil_div(weights_.columns, width);
  const int row_threads = threads_for(static_cast<double>(input.size()) * 2 * kCostOfElement, threads);
  threads =
      threads_for(static_cast<double>(std::max(rows, unit) * weights_.columns) * static_cast<double>(depth), threads);
  Workspace workspace;
  const auto records = workspace.add<uint8_t>(quantizes ? checked_multiply(round_up(rows, unit), row_bytes) : 0);
  const auto expanded =
      workspace.add<float>(quantizes || rows <= kMostCompactRows ? 0 : kExpandedDepth * width, threads);
  const auto run = [=, this](const Frame& frame) {
    Spans spans = layout;
    spans.records = records.in(frame.workspace);
    parallel_ranges(row_threads, quantizes ? rows : 0, [&](int64_t first, int64_t end, int /*thread*/) {
      for (int64_t row = first; row < end; ++row)
        kernels_.quantize_spans(frame.input(0) + row * a_pitch, depth, spans, row);
    });
    const Epilogue epilogue = epilogue_of(frame);
    parallel_for(threads, ceil_div(rows, block_rows) * panels, [&](int64_t index, int thread) {
      const int64_t row = index / panels * block_rows;
      const int64_t count = std::min(block_rows, rows - row);
      const int64_t column = index % panels * width;
      const int64_t columns = std::min(width, weights_.columns - column);
      const RowsOf<const float> a{frame.input(0) + row * a_pitch, a_pitch};
      const RowsOf<float> c{frame.output() + row * c_pitch + column, c_pitch};
      if (quantizes) {
        kernels_.multiply_spans(spans, panel(index % panels), c, row, count, columns);
      } else if (rows <= kMostCompactRows) {
        kernels_.multiply_compact(a, panel(index % panels), c, count, depth, columns);
      } else {
        multiply_expanded(a, panel(index % panels), c, count, columns, expanded.in(frame.workspace, thread));
      }
      if (epilogue.bias == nullptr && epilogue.activation.kind == Activation::Kind::None) return;
      kernels_.floats->finish(c.first, c.pitch, c.first, c.pitch, count, columns, shifted(epilogue, row, column));
    });
  };
  return {run, workspace.bytes()};
}

}  // namespace tenspeed::cpu
