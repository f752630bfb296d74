#include "cpu/quantized/integer_gemm.h"

#include <utility>

#include "cpu/isa.h"

namespace tenspeed::cpu {
namespace {

// A piece of results is finished while it is in the L1 cache.
constexpr int64_t kPieceColumns = 64;
// Weights up to this size stay in the L2 cache, so that a few rows at a time can go over them all.
constexpr int64_t kMostResidentBytes = 512 << 10;
constexpr int64_t kFewPieces = 2;
// Larger weights stream past as many rows as that cache has room for.
constexpr int64_t kRowBlockBytes = 400 << 10;
constexpr int64_t kTasksPerThread = 4;

/// Rows that are a multiple of a kilobyte apart would share a few sets of the L1 cache.
int64_t pitch_for(int64_t bytes) {
  const int64_t pitch = round_up(bytes, kAlignment);
  return pitch % 1024 == 0 ? pitch + static_cast<int64_t>(kAlignment) : pitch;
}

/// Nearly equal parts of a length, in whole units.
struct Cut {
  int64_t size;
  int64_t unit;
  int64_t parts;

  int64_t units() const { return ceil_div(size, unit); }
  int64_t start(int64_t part) const { return std::min(size, units() * part / parts * unit); }
  int64_t longest() const { return ceil_div(units(), parts) * unit; }
};

}  // namespace

class IntegerGemm::Run {
 public:
  Run(const IntegerGemm& gemm, const Shapes& shapes, int threads)
      : gemm_(gemm),
        kernels_(gemm.kernels_),
        packing_(gemm.packing_),
        shapes_(shapes),
        piece_rows_(kernels_.multiplies_tiles ? 32 : 24),
        rows_{shapes.rows, kernels_.multiplies_tiles ? 16 : kernels_.floats->tile_rows, 1},
        columns_{packing_.columns(), kPieceColumns, 1},
        byte_pitch_(pitch_for(packing_.padded_depth())),
        arranged_pitch_(kernels_.arrange_rows != nullptr ? pitch_for(packing_.arranged_row_bytes()) : 0) {
    const auto results = static_cast<double>(gemm.groups_ * shapes.batches * packing_.columns());
    threads_ = threads_for(
        results * static_cast<double>(std::max(shapes.rows, piece_rows_)) *
            (static_cast<double>(packing_.depth()) / static_cast<double>(kernels_.word_factors) + kCostOfElement),
        threads);
    cut_into_tasks();
    const bool is_gathered = shapes.patches && !shapes.patches->are_pixels();
    copies_ = is_gathered || gemm.stages_.has_signed_input() ||
              (arranged_pitch_ == 0 && packing_.depth() < packing_.padded_depth());
    const int64_t most_rows = rows_.longest();
    bytes_ = workspace_.add<uint8_t>(copies_ ? checked_multiply(most_rows, byte_pitch_) : 0, threads_);
    arranged_ = workspace_.add<uint8_t>(checked_multiply(most_rows, arranged_pitch_), threads_);
    row_sums_ = workspace_.add<int32_t>(most_rows, threads_);
    piece_ = workspace_.add<float>(piece_rows_ * kPieceColumns, threads_);
    held_ = workspace_.add<Held>(1, threads_);
    packed_now_ = workspace_.add<int8_t>(gemm.packed_ ? 0 : packing_.bytes(), threads_);
    const int64_t room = gemm.fixed_ ? 0 : packing_.padded_columns();
    integers_ = workspace_.add<int32_t>(2 * room, threads_);
    scales_ = workspace_.add<float>(room, threads_);
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Frame& frame) const {
    const IntegerStages::Inputs inputs = gemm_.stages_.inputs_in(frame);
    for (int thread = 0; thread < threads_; ++thread) *held_.in(frame.workspace, thread) = {};
    parallel_for(threads_, shapes_.batches * rows_.parts * gemm_.groups_ * columns_.parts,
                 [&](int64_t index, int thread) {
                   const int64_t column_part = index % columns_.parts;
                   const int64_t left = index / columns_.parts;
                   const int64_t row_part = left / gemm_.groups_ % rows_.parts;
                   const int64_t row = rows_.start(row_part);
                   const Task task{inputs,
                                   frame,
                                   thread,
                                   left / gemm_.groups_ / rows_.parts,
                                   left % gemm_.groups_,
                                   row,
                                   rows_.start(row_part + 1) - row};
                   Held& held = *held_.in(frame.workspace, thread);
                   if (std::exchange(held.right, task.batch + task.group) != task.batch + task.group)
                     take_right(task, held);
                   if (std::exchange(held.left, left) != left) take_left(task, held);
                   multiply(task, held, columns_.start(column_part), columns_.start(column_part + 1));
                 });
  }

 private:
  /// The operands that a thread has made ready.
  struct Held {
    int64_t left = -1;
    int64_t right = -1;
    RowsOf<const uint8_t> rows;
    const int8_t* weights = nullptr;
    IntegerStages::Columns columns;
  };

  struct Task {
    const IntegerStages::Inputs& inputs;
    const Frame& frame;
    int thread;
    int64_t batch;
    int64_t group;
    int64_t row;
    int64_t rows;
  };

  void cut_into_tasks() {
    const bool is_resident = packing_.bytes() <= kMostResidentBytes;
    const int64_t fitting = kRowBlockBytes / (arranged_pitch_ != 0 ? 2 * byte_pitch_ : byte_pitch_);
    const int64_t few = kFewPieces * piece_rows_;
    rows_.parts = ceil_div(rows_.size, is_resident ? few : std::max(fitting, few));
    if (threads_ == 1) return;
    const int64_t products = gemm_.groups_ * shapes_.batches;
    const int64_t wanted = ceil_div(kTasksPerThread * threads_, products);
    if (rows_.size > columns_.size || (rows_.parts > 1 && products == 1)) {
      const int64_t parts = is_resident ? std::max(rows_.parts, wanted) : rows_.parts;
      rows_.parts = std::min(round_up(parts, threads_), rows_.units());
    }
    columns_.parts = std::min(ceil_div(wanted, rows_.parts), columns_.units());
  }

  void take_right(const Task& task, Held& held) const {
    void* workspace = task.frame.workspace;
    if (gemm_.packed_) {
      held.weights = gemm_.packed(task.group);
    } else {
      const ByteMatrix matrix{task.frame.input<uint8_t>(1) + shapes_.right.offset(task.batch),
                              gemm_.stages_.has_signed_weights(), shapes_.right.column_step, shapes_.right.row_pitch};
      packing_.pack(matrix, 0, packing_.panel_count(), packed_now_.in(workspace, task.thread));
      packing_.finish(packed_now_.in(workspace, task.thread));
      held.weights = packed_now_.in(workspace, task.thread);
    }
    if (gemm_.fixed_) {
      held.columns = (*gemm_.fixed_)[task.group];
      return;
    }
    int32_t* integers = integers_.in(workspace, task.thread);
    held.columns = {integers, integers + packing_.padded_columns(), scales_.in(workspace, task.thread)};
    gemm_.stages_.fill(task.inputs, task.group * packing_.columns(), packing_.columns(), packing_.depth(),
                       packing_.column_sums(held.weights), held.columns);
  }

  void take_left(const Task& task, Held& held) const {
    void* workspace = task.frame.workspace;
    const int64_t depth = packing_.depth();
    const uint8_t* input = task.frame.input<uint8_t>(0) + shapes_.left.offset(task.batch);
    if (shapes_.patches) input += task.group * shapes_.patches->channels();
    const RowsOf<uint8_t> copy{bytes_.in(workspace, task.thread), byte_pitch_};
    const uint8_t flip = gemm_.stages_.has_signed_input() ? kSignBit : 0;
    if (shapes_.patches && !shapes_.patches->are_pixels()) {
      shapes_.patches->gather(kernels_, input, task.row, task.rows, flip, gemm_.stages_.input_zero(task.inputs), copy);
    } else {
      held.rows = {input + task.row * shapes_.input_pitch, shapes_.input_pitch};
      if (copies_) kernels_.copy_bytes(held.rows, 1, copy, 1, task.rows, depth, flip);
    }
    if (copies_) held.rows = {copy.first, copy.pitch};
    if (held.columns.has_weight_zeros)
      kernels_.sum_rows(held.rows, task.rows, depth, row_sums_.in(workspace, task.thread));
    if (arranged_pitch_ == 0) return;
    packing_.arrange(held.rows, {arranged_.in(workspace, task.thread), arranged_pitch_}, task.rows, held.weights);
    held.rows = {arranged_.in(workspace, task.thread), arranged_pitch_};
  }

  void multiply(const Task& task, const Held& held, int64_t first_column, int64_t end_column) const {
    const IntegerStages& stages = gemm_.stages_;
    const RowsOf<float> piece{piece_.in(task.frame.workspace, task.thread),
                              std::min(kPieceColumns, round_up(packing_.columns(), kernels_.floats->lanes))};
    const int32_t* row_sums = row_sums_.in(task.frame.workspace, task.thread);
    const int64_t depth = packing_.padded_depth();
    const Cut pieces{task.rows, rows_.unit, ceil_div(task.rows, piece_rows_)};
    const int64_t ahead = kPieceColumns * depth / pieces.parts;
    for (int64_t column = first_column; column < end_column; column += kPieceColumns) {
      const int64_t columns = std::min(kPieceColumns, end_column - column);
      for (int64_t part = 0, row = 0; row < task.rows; ++part) {
        const int64_t rows = std::min(pieces.longest(), task.rows - row);
        stages.prefetch(task.inputs, task.batch * shapes_.rows + task.row + row, rows,
                        task.group * packing_.columns() + column, task.frame.outputs[0], shapes_.pitches);
        kernels_.sum_products({.rows = rows,
                               .columns = columns,
                               .words = depth / kernels_.word_factors,
                               .a = {held.rows.first + row * held.rows.pitch, held.rows.pitch},
                               .b = held.weights + column * depth,
                               .column_sums = packing_.column_sums(held.weights) + column,
                               .is_centred = packing_.centres(),
                               .next_b = held.weights + (column + kPieceColumns) * depth + part * ahead,
                               .next_b_count = ahead,
                               .offsets = held.columns.offsets + column,
                               .row_sums = held.columns.has_weight_zeros ? row_sums + row : nullptr,
                               .weight_zeros = held.columns.weight_zeros + column,
                               .scales = stages.is_fused() ? held.columns.scales + column : nullptr,
                               .c = piece});
        stages.finish(task.inputs, piece, task.batch * shapes_.rows + task.row + row, rows,
                      task.group * packing_.columns() + column, columns, task.frame.outputs[0], shapes_.pitches);
        row += rows;
      }
    }
  }

  const IntegerGemm& gemm_;
  const QuantizedKernels& kernels_;
  const IntegerPacking& packing_;
  Shapes shapes_;
  int64_t piece_rows_;
  Cut rows_;
  Cut columns_;
  int64_t byte_pitch_;
  int64_t arranged_pitch_;  // 0 where the bytes serve as they are
  int threads_ = 1;
  bool copies_ = false;

  Workspace workspace_;
  Workspace::Part<uint8_t> bytes_, arranged_;
  Workspace::Part<int32_t> row_sums_, integers_;
  Workspace::Part<float> piece_, scales_;
  Workspace::Part<int8_t> packed_now_;
  Workspace::Part<Held> held_;
};

IntegerGemm::IntegerGemm(const IntegerStages& stages, const QuantizedKernels& kernels, int64_t depth, int64_t columns)
    : kernels_(kernels), stages_(stages), packing_(kernels, depth, columns) {}

IntegerGemm::IntegerGemm(const Node& node, const Lowering& lowering, int64_t groups, int64_t depth, int64_t columns,
                         ByteMatrix first)
    : IntegerGemm(IntegerStages(node, quantized_kernels(lowering.kernels)), quantized_kernels(lowering.kernels), depth,
                  columns) {
  groups_ = groups;
  first.is_signed = stages_.has_signed_weights();
  const std::optional<IntegerStages::Inputs> inputs = stages_.constant_inputs(node);
  if (inputs) packing_.expect_left_around(stages_.input_zero(*inputs));
  const auto pack = [&](const void* source, float* target) {
    const int64_t panels = packing_.panel_count();
    const int threads = threads_for(static_cast<double>(groups * depth * columns) * kCostOfElement, lowering.threads);
    parallel_for(threads, groups * panels, [&](int64_t index, int /*thread*/) {
      ByteMatrix matrix = first;
      matrix.first = static_cast<const uint8_t*>(source) + index / panels * depth * columns;
      packing_.pack(matrix, index % panels, index % panels + 1,
                    reinterpret_cast<int8_t*>(target) + index / panels * packing_.bytes());
    });
    for (int64_t group = 0; group < groups; ++group) {
      packing_.finish(reinterpret_cast<int8_t*>(target) + group * packing_.bytes());
    }
  };
  packed_ = lowering.weights.get(
      node.input(1)->constant(),
      format("{} integers in {} groups{}", kernels_.floats->name, groups, packing_.centres() ? ", unsigned" : ""),
      checked_multiply(groups, packing_.bytes()) / 4, pack);
  if (!inputs) return;
  fixed_ = std::make_unique<FixedColumns>(groups, round_up(columns, kernels_.floats->lanes));
  for (int64_t group = 0; group < groups; ++group) {
    stages_.fill(*inputs, group * columns, columns, depth, packing_.column_sums(packed(group)), (*fixed_)[group]);
  }
}

Launch IntegerGemm::prepare(const Shapes& shapes, int threads) const {
  const Run run(*this, shapes, threads);
  return {run, run.workspace_bytes()};
}

}  // namespace tenspeed::cpu
