#pragma once

// Matrix products and convolutions. A block multiplies tiles of both factors, which a pipeline of copies brings to
// shared memory a few stages ahead. A convolution finds its left factor's elements in the image as it goes.

#include "block_weights.cuh"
#include "tensor_cores.cuh"

namespace tenspeed::cuda {

/// `Variant` has the element `Type`, and these constants:
/// - kRows, kColumns, kDepthBytes and kStages of a block's tile, and kRowWarps, kColumnWarps and kDepthWarps that share
/// it
/// - kUsesTensorCores
/// - kAxes of the window, or 0, and kIsTransposed
/// - kCopiesA and kCopiesB, if that factor has aligned vectors along the depth
/// - kBits of the weights, or 0
template <class Variant>
class Product : Variant {
 public:
  INLINE explicit Product(const ProductArguments& a) : a_(a) {
    unsigned rest = block_index();
    first_column_ = split_off(rest, a.column_tiles) * kColumns;
    first_row_ = split_off(rest, a.row_tiles) * kRows;
    const Chunk<Operand::kOperands> batch(a.batch, rest);
    UNROLL for (int k = 0; k < Operand::kOperands; ++k) {
      pointers_[k] = a.pointers[k] != nullptr ? static_cast<T*>(a.pointers[k]) + batch.offsets[k] : nullptr;
    }
    UNROLL for (int i = 0; i < kRowsOfThread; ++i) rows_[i] = row_at(first_row_ + line_of_thread(i));
  }

  INLINE void run() {
    const int stages = (a_.depth + kDepth - 1) / kDepth;
    for (int stage = 1 - kStages; stage < stages; ++stage) {
      if (stage >= 0) {
        wait_for_copies<kStages - 2>();
        sync_block();
      }
      // Its place was last read before that barrier.
      if (stage + kStages - 1 < stages) fetch(stage + kStages - 1);
      close_copy_group();
      if (stage >= 0) accumulate(stage);
    }
    sync_block();
    share_sums();
    sync_block();
    write_result();
  }

 private:
  using T = typename Variant::Type;
  using Operand = ProductArguments::Operand;
  using Variant::kAxes;
  using Variant::kColumns;
  using Variant::kColumnWarps;
  using Variant::kDepthBytes;
  using Variant::kDepthWarps;
  using Variant::kRows;
  using Variant::kRowWarps;
  using Variant::kStages;

  static constexpr int kBlockThreads = kRowWarps * kColumnWarps * kDepthWarps * kWarp;
  static constexpr int kDepth = kDepthBytes / sizeof(T);
  static constexpr int kRun = kVectorBytes / sizeof(T);
  static constexpr int kRunsOfLine = kDepth / kRun;
  static constexpr int kLinesAtOnce = kBlockThreads / kRunsOfLine;
  static constexpr int kRowsOfThread = kRows / kLinesAtOnce;
  /// The padding spreads eight rows over all banks.
  static constexpr int kPitch = kDepthBytes + kVectorBytes;
  static constexpr int kSumPitch = kColumns + 8;
  static constexpr int kRowTiles = kRows / kRowWarps / 16;
  static constexpr int kColumnTiles = kColumns / kColumnWarps / 8;
  static_assert(kRows % kLinesAtOnce == 0 && kColumns % kLinesAtOnce == 0 && kColumnTiles % 2 == 0);

  struct Row {
    bool exists;
    Offset offset;
    int origins[kAxes + 1];
  };

  /// A position in the depth.
  struct Level {
    bool exists;
    Offset a;
    Offset b;
    int shifts[kAxes + 1];
  };

  static INLINE int line_of_thread(int i) { return thread_index() / kRunsOfLine + i * kLinesAtOnce; }
  static INLINE char* tile_of(int stage) { return shared_memory() + stage % kStages * (kRows + kColumns) * kPitch; }
  static INLINE int warp_row() { return thread_index() / kWarp % kRowWarps * kRowTiles * 16; }
  static INLINE int warp_column() { return thread_index() / kWarp / kRowWarps % kColumnWarps * kColumnTiles * 8; }
  static INLINE int warp_part() { return thread_index() / kWarp / kRowWarps / kColumnWarps; }

  INLINE Row row_at(unsigned index) const {
    Row row{index < a_.rows};
    UNROLL for (int axis = kAxes - 1; axis >= 0; --axis) {
      const WindowAxis& along = a_.axes[axis];
      const int position = split_off(index, along.output);
      row.origins[axis] = Variant::kIsTransposed ? position + along.pad : position * along.stride - along.pad;
    }
    row.offset = index * a_.a_row;
    return row;
  }

  INLINE Level level_at(unsigned index) const {
    Level level{index < a_.depth};
    const unsigned channel = kAxes > 0 ? split_off(index, a_.channels) : index;
    level.a = channel * a_.a_depth;
    level.b = channel * a_.b_depth;
    UNROLL for (int axis = kAxes - 1; axis >= 0; --axis) {
      const int step = split_off(index, a_.axes[axis].kernel);
      level.shifts[axis] = step * a_.axes[axis].dilation;
      level.b += step * a_.axes[axis].weight_step;
    }
    return level;
  }

  /// Null for a zero.
  INLINE const T* find_a(const Row& row, const Level& level) const {
    bool exists = row.exists && level.exists;
    Offset offset = row.offset + level.a;
    UNROLL for (int axis = 0; axis < kAxes; ++axis) {
      const WindowAxis& along = a_.axes[axis];
      int position = row.origins[axis] + level.shifts[axis];
      if constexpr (Variant::kIsTransposed) {
        position = row.origins[axis] - level.shifts[axis];
        exists &= position % along.stride == 0;
        position /= along.stride;
      }
      exists &= static_cast<unsigned>(position) < static_cast<unsigned>(along.input);
      offset += position * along.input_step;
    }
    return exists ? pointers_[Operand::kA] + offset : nullptr;
  }

  INLINE const T* find_b(int column, const Level& level) const {
    return column < a_.columns && level.exists ? pointers_[Operand::kB] + column * a_.b_column + level.b : nullptr;
  }

  /// Fills this thread's run in each of its lines of one factor's tile.
  template <int kLines, bool kCopies, class Find>
  INLINE void fetch_lines(char* first_run, int depth, const Find& find) const {
    if constexpr (kCopies) {
      const Level level = level_at(depth);
      UNROLL for (int i = 0; i < kLines; ++i) {
        const T* source = find(i, level);
        start_copy(first_run + i * kLinesAtOnce * kPitch, source != nullptr ? source : a_.pointers[Operand::kB],
                   source != nullptr);
      }
    } else {
      Vector<T, kRun> runs[kLines];
      UNROLL for (int j = 0; j < kRun; ++j) {
        const Level level = level_at(depth + j);
        UNROLL for (int i = 0; i < kLines; ++i) {
          const T* source = find(i, level);
          runs[i].items[j] = source != nullptr ? *source : T();
        }
      }
      UNROLL for (int i = 0; i < kLines; ++i) {
        *reinterpret_cast<Vector<T, kRun>*>(first_run + i * kLinesAtOnce * kPitch) = runs[i];
      }
    }
  }

  INLINE void fetch(int stage) const {
    constexpr int kColumnsOfThread = kColumns / kLinesAtOnce;
    const int depth = stage * kDepth + thread_index() % kRunsOfLine * kRun;
    char* a_run = tile_of(stage) + line_of_thread(0) * kPitch + thread_index() % kRunsOfLine * kVectorBytes;
    char* b_run = a_run + kRows * kPitch;
    fetch_lines<kRowsOfThread, Variant::kCopiesA>(a_run, depth,
                                                  [&](int i, const Level& level) { return find_a(rows_[i], level); });
    if constexpr (Variant::kBits == 0) {
      fetch_lines<kColumnsOfThread, Variant::kCopiesB>(
          b_run, depth, [&](int i, const Level& level) { return find_b(first_column_ + line_of_thread(i), level); });
    } else {
      UNROLL for (int i = 0; i < kColumnsOfThread; ++i) {
        const int column = first_column_ + line_of_thread(i);
        float weights[kRun] = {};
        if (column < a_.columns && depth < a_.depth) unpack<T, Variant::kBits>(a_, column, depth, weights);
        store(weights, reinterpret_cast<T*>(b_run + i * kLinesAtOnce * kPitch), 1, kRun, true);
      }
    }
  }

  INLINE void accumulate(int stage) {
    constexpr int kPartBytes = kDepthBytes / kDepthWarps;
    const char* rows = tile_of(stage) + warp_row() * kPitch + warp_part() * kPartBytes;
    const char* columns = tile_of(stage) + (kRows + warp_column()) * kPitch + warp_part() * kPartBytes;
    if constexpr (Variant::kUsesTensorCores) {
      UNROLL for (int at = 0; at < kPartBytes; at += kStepBytes) step_on_tensor_cores(rows + at, columns + at);
    } else {
      for (int at = 0; at < kPartBytes; at += kVectorBytes) step_exactly(rows + at, columns + at);
    }
  }

  INLINE void step_on_tensor_cores(const char* rows, const char* columns) {
    unsigned x[kRowTiles][4];
    UNROLL for (int i = 0; i < kRowTiles; ++i) {
      load_rows(x[i], rows + i * 16 * kPitch, kPitch);
      round_factors<T>(x[i]);
    }
    UNROLL for (int j = 0; j < kColumnTiles; j += 2) {
      unsigned y[4];
      load_columns(y, columns + j * 8 * kPitch, kPitch);
      round_factors<T>(y);
      UNROLL for (int i = 0; i < kRowTiles; ++i) {
        multiply<T>(sums_[i][j], x[i], y[0], y[1]);
        multiply<T>(sums_[i][j + 1], x[i], y[2], y[3]);
      }
    }
  }

  INLINE void step_exactly(const char* rows, const char* columns) {
    const auto read = [](float(&values)[kRun], const char* tile, int line) {
      load(values, reinterpret_cast<const T*>(tile + line * kPitch), 1, kRun, true);
    };
    float x[2 * kRowTiles][kRun];
    UNROLL for (int i = 0; i < 2 * kRowTiles; ++i) read(x[i], rows, i * 8 + lane_index() / 4);
    UNROLL for (int j = 0; j < 2 * kColumnTiles; ++j) {
      float y[kRun];
      read(y, columns, j / 2 * 8 + lane_index() % 4 * 2 + j % 2);
      UNROLL for (int i = 0; i < 2 * kRowTiles; ++i) {
        float& sum = sums_[i / 2][j / 2][i % 2 * 2 + j % 2];
        UNROLL for (int k = 0; k < kRun; ++k) sum = fmaf(x[i][k], y[k], sum);
      }
    }
  }

  static INLINE float* shared_sum(int part, int row, int column) {
    return reinterpret_cast<float*>(shared_memory()) + (part * kRows + row) * kSumPitch + column;
  }

  INLINE void share_sums() const {
    UNROLL for (int i = 0; i < 2 * kRowTiles; ++i) {
      UNROLL for (int j = 0; j < kColumnTiles; ++j) {
        const float pair[2] = {sums_[i / 2][j][i % 2 * 2], sums_[i / 2][j][i % 2 * 2 + 1]};
        const int row = warp_row() + i * 8 + lane_index() / 4;
        store(pair, shared_sum(warp_part(), row, warp_column() + j * 8 + lane_index() % 4 * 2), 1, 2, true);
      }
    }
  }

  INLINE void read_operand(float (&values)[kRun], int operand, Offset offset, Offset step, int count) const {
    const T* pointer = pointers_[operand];
    load(values, pointer + offset, step, pointer != nullptr ? count : 0, a_.vectors >> operand & 1);
  }

  INLINE void write_result() const {
    constexpr int kRunsOfRow = kColumns / kRun;
    static_assert(kBlockThreads % kRunsOfRow == 0);
    const int tile_column = thread_index() % kRunsOfRow * kRun;
    const int column = first_column_ + tile_column;
    const int count = a_.columns - column;
    if (count <= 0) return;
    float bias[kRun];
    read_operand(bias, Operand::kBias, column * a_.bias_column, a_.bias_column, count);
    const int rows = minimum(+kRows, a_.rows - first_row_);
    for (int tile_row = thread_index() / kRunsOfRow; tile_row < rows; tile_row += kBlockThreads / kRunsOfRow) {
      const Offset row = first_row_ + tile_row;
      float sums[kRun] = {}, residual[kRun];
      read_operand(residual, Operand::kResidual, row * a_.residual_row + column * a_.residual_column,
                   a_.residual_column, count);
      UNROLL for (int part = 0; part < kDepthWarps; ++part) {
        float partial[kRun];
        load(partial, shared_sum(part, tile_row, tile_column), 1, kRun, true);
        UNROLL for (int i = 0; i < kRun; ++i) sums[i] += partial[i];
      }
      finish(a_.epilogue, sums, bias, residual);
      store(sums, pointers_[Operand::kC] + row * a_.c_row + column, 1, count, a_.vectors >> Operand::kC & 1);
    }
  }

  const ProductArguments& a_;
  int first_row_;
  int first_column_;
  T* pointers_[Operand::kOperands];
  Row rows_[kRowsOfThread];
  float sums_[kRowTiles][kColumnTiles][4] = {};
};

}  // namespace tenspeed::cuda
