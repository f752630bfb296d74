#include "cpu/gemm.h"

#include <utility>

#include "cpu/core_traits.h"

namespace tenspeed::cpu {
namespace {

// A task's rows and results about fill the L2 cache. On Zen 3, halving either of these changed the time by under 2%.
constexpr int64_t kMostRows = 144;
constexpr int64_t kMostColumns = 128;
// Packing a row costs as much as multiplying it by a few columns, and saves about a twentieth of each.
constexpr int64_t kLeastPackedColumns = 128;
constexpr int64_t kLeastPackedRows = 24;
// Shorter rows lie close together as they are. Longer ones would take too much memory.
constexpr int64_t kLeastPackedDepth = 128;
constexpr int64_t kMostPackedDepth = 16384;
// Enough for one thread to make up for another that is held up.
constexpr int64_t kTasksPerThread = 4;

/// The start of one of `parts` nearly equal parts of `size`, in whole units.
int64_t part_start(int64_t size, int64_t unit, int64_t parts, int64_t part) {
  return std::min(size, ceil_div(size, unit) * part / parts * unit);
}

/// A tile of up to three rows spans several panels. Tasks keep those together, unless that leaves a thread idle.
int64_t panels_read_at_once(const Kernels& kernels, int64_t rows, int64_t columns, int threads) {
  const int64_t panels = rows >= 1 && rows <= 3 && !kernels.packs_pairs ? 5 - rows : 1;
  return columns >= panels * kernels.panel_width * threads ? panels : 1;
}

/// Calls `visit(piece, offset)` for each piece of the depth, with the number of packed floats of a row before it.
template <class Visit>
void for_each_piece(const Kernels& kernels, const GemmBlock& block, const Visit& visit) {
  const int64_t most_depth = core_traits(kernels).most_depth;
  if (block.taps * block.depth <= most_depth) return visit(block, 0);
  const int64_t depth_parts = ceil_div(block.depth, most_depth);
  const int64_t tap_parts = ceil_div(block.taps, std::max<int64_t>(most_depth / block.depth, 1));
  GemmBlock piece = block;
  piece.epilogue = {};
  for (int64_t t = 0; t < tap_parts; ++t) {
    const int64_t tap = part_start(block.taps, 1, tap_parts, t);
    piece.taps = part_start(block.taps, 1, tap_parts, t + 1) - tap;
    for (int64_t d = 0; d < depth_parts; ++d) {
      const int64_t first = part_start(block.depth, depth_unit(kernels), depth_parts, d);
      piece.depth = part_start(block.depth, depth_unit(kernels), depth_parts, d + 1) - first;
      if (block.a_rows != nullptr) {
        piece.a_rows = block.a_rows + tap;
        piece.a_offset = block.a_offset + first;
      } else {
        piece.a = block.a + first;
      }
      const bool is_last = t + 1 == tap_parts && d + 1 == depth_parts;
      const float* next = piece.b + piece.taps * packed_depth(kernels, piece.depth) * kernels.panel_width;
      piece.next_b = is_last ? block.next_b : next;
      if (is_last) piece.epilogue = block.epilogue;
      piece.next_a_count = block.next_a_count / (tap_parts * depth_parts);
      visit(piece, tap * packed_depth(kernels, block.depth) + packed_depth(kernels, first));
      piece.next_a += piece.next_a_count;
      piece.b = next;
      piece.accumulate = true;
    }
  }
}

}  // namespace

int64_t packed_size(const Kernels& kernels, int64_t depth, int64_t columns) {
  return checked_multiply(packed_depth(kernels, depth), round_up(columns, kernels.panel_width));
}

GemmTiling::GemmTiling(const Kernels& kernels, int64_t batches, int64_t rows, int64_t columns, int64_t depth,
                       int threads, bool may_pack)
    : batches_(batches),
      rows_(rows),
      columns_(columns),
      depth_(depth),
      row_unit_(kernels.tile_rows),
      column_unit_(kernels.panel_width * panels_read_at_once(kernels, rows, columns, threads)),
      // A few rows cost as much as a tile of them, since the weights must be fetched all the same.
      threads_(threads_for(static_cast<double>(batches * std::max(rows, row_unit_) * columns) *
                               (static_cast<double>(depth) + kCostOfElement),
                           threads)),
      packs_(kernels.packs_pairs ||
             (may_pack && core_traits(kernels).gains_by_packing_rows && rows >= kLeastPackedRows &&
              depth >= kLeastPackedDepth && depth <= kMostPackedDepth &&
              columns >= kLeastPackedColumns * (rows > columns ? 1 : threads_))),
      row_blocks_(ceil_div(rows, kMostRows)),
      column_blocks_(ceil_div(columns, std::max(kMostColumns, column_unit_))) {
  const int64_t row_units = ceil_div(rows, row_unit_);
  const int64_t column_units = ceil_div(columns, column_unit_);
  if (threads_ > 1) {
    // More tasks come from cutting the longer side, so that the larger operand is shared out and not read twice.
    const int64_t wanted = ceil_div(kTasksPerThread * threads_, batches);
    const auto cut = [&](int64_t& blocks, int64_t units, int64_t other_blocks) {
      blocks = std::max(blocks, ceil_div(wanted, other_blocks));
      if (batches * other_blocks % threads_ != 0) blocks = round_up(blocks, threads_);
      blocks = std::min(blocks, units);
    };
    if (rows > columns) cut(row_blocks_, row_units, column_blocks_);
    cut(column_blocks_, column_units, row_blocks_);
    cut(row_blocks_, row_units, column_blocks_);
  }
  most_rows_ = ceil_div(row_units, row_blocks_) * row_unit_;
  most_columns_ = ceil_div(column_units, column_blocks_) * column_unit_;
}

GemmTiling::Task GemmTiling::task(int64_t index) const {
  // Neighbouring tasks go to one thread, so they share the packed rows, or else the larger operand.
  const bool shares_rows = packs_ || rows_ > columns_;
  const int64_t within = index % (row_blocks_ * column_blocks_);
  const int64_t row_block = shares_rows ? within / column_blocks_ : within % row_blocks_;
  const int64_t column_block = shares_rows ? within % column_blocks_ : within / row_blocks_;
  const int64_t row = part_start(rows_, row_unit_, row_blocks_, row_block);
  const int64_t column = part_start(columns_, column_unit_, column_blocks_, column_block);
  return {index / (row_blocks_ * column_blocks_), row, part_start(rows_, row_unit_, row_blocks_, row_block + 1) - row,
          column, part_start(columns_, column_unit_, column_blocks_, column_block + 1) - column};
}

GemmBlock part_of(const Kernels& kernels, GemmBlock whole, const GemmTiling::Task& task) {
  GemmBlock part = whole;
  part.rows = task.rows;
  part.columns = task.columns;
  if (whole.a != nullptr) part.a += task.row * whole.a_pitch;
  const bool is_followed_by_next_rows = whole.rows > whole.columns && task.column + task.columns == whole.columns;
  if (whole.a != nullptr && is_followed_by_next_rows && whole.a_pitch <= 2 * whole.depth) {
    part.next_a = part.a + task.rows * whole.a_pitch;
    part.next_a_count = std::min(task.rows, whole.rows - task.row - task.rows) * whole.a_pitch;
  }
  part.b += task.column / kernels.panel_width * whole.panel_stride;
  if (task.column + task.columns < whole.columns) {
    part.next_b = part.b + task.columns / kernels.panel_width * whole.panel_stride;
  }
  part.c += task.row * whole.c_pitch + task.column;
  part.epilogue = shifted(whole.epilogue, task.row, task.column);
  return part;
}

void multiply(const Kernels& kernels, const GemmBlock& block) {
  for_each_piece(kernels, block, [&](const GemmBlock& piece, int64_t /*offset*/) { kernels.gemm(piece); });
}

RowPacking::RowPacking(const GemmTiling& tiling, Workspace& workspace)
    : threads_(tiling.packed_rows_size() > 0 ? tiling.threads() : 0),
      rows_(workspace.add<float>(tiling.packed_rows_size(), threads_)),
      places_(workspace.add<Place>(1, threads_)) {}

void RowPacking::forget(void* workspace) const {
  for (int thread = 0; thread < threads_; ++thread) *places_.in(workspace, thread) = {-1, -1};
}

void RowPacking::multiply(const Kernels& kernels, const GemmBlock& block, const GemmTiling::Task& task, void* workspace,
                          int thread) const {
  if (threads_ == 0) return cpu::multiply(kernels, block);
  const Place held = std::exchange(*places_.in(workspace, thread), {task.batch, task.row});
  for_each_piece(kernels, block, [&](GemmBlock piece, int64_t offset) {
    float* packed = rows_.in(workspace, thread) + offset * block.rows;
    if (held.batch != task.batch || held.row != task.row) kernels.pack_rows(piece, packed);
    piece.a = packed;
    piece.a_rows = nullptr;
    piece.depth = packed_depth(kernels, piece.depth) * std::exchange(piece.taps, 1);
    piece.is_a_packed = true;
    kernels.gemm(piece);
  });
}

}  // namespace tenspeed::cpu
