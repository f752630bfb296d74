#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

// Packing reads weights where they lie in the file, so nothing here assumes any alignment.
// Clang drops the alignment from a `using`.
typedef uint32_t Word __attribute__((aligned(1), may_alias));
typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t Chunk __attribute__((vector_size(kLanes < 4 ? 16 : kLanes * 4), aligned(1), may_alias));
constexpr int64_t kChunkWords = sizeof(Chunk) / sizeof(Word);

HWY_INLINE void copy_run(const Word* source, Word* target, int64_t count) {
  if (count >= kChunkWords) {
    // The last chunk overlaps the one before it.
    for (int64_t i = 0; i + kChunkWords < count; i += kChunkWords) {
      *reinterpret_cast<Chunk*>(target + i) = *reinterpret_cast<const Chunk*>(source + i);
      asm("");  // keeps the loop from becoming a call of memcpy, which costs more than these short runs
    }
    const int64_t last = count - kChunkWords;
    *reinterpret_cast<Chunk*>(target + last) = *reinterpret_cast<const Chunk*>(source + last);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    target[i] = source[i];
    asm("");
  }
}

HWY_INLINE void transpose_4x4(const Word* source, int64_t source_step, Word* target, int64_t target_pitch) {
  const auto in = [&](int i) -> Quad { return *reinterpret_cast<const Quad*>(source + i * source_step); };
  const auto out = [&](int i, Quad value) { *reinterpret_cast<Quad*>(target + i * target_pitch) = value; };
  const Quad low01 = __builtin_shufflevector(in(0), in(1), 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(in(0), in(1), 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(in(2), in(3), 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(in(2), in(3), 2, 6, 3, 7);
  out(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  out(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  out(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  out(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

void copy_one_by_one(const Word* source, int64_t source_pitch, int64_t source_step, Word* target, int64_t target_pitch,
                     int64_t target_step, int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) {
    return copy_one_by_one(source, source_step, source_pitch, target, target_step, target_pitch, columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      target[row * target_pitch + i * target_step] = source[row * source_pitch + i * source_step];
    }
  }
}

/// The source's rows are neighbours, and so are the target's columns.
void transpose(const Word* source, int64_t source_step, Word* target, int64_t target_pitch, int64_t rows,
               int64_t columns) {
  // Strips of one cache line of the target, so that both sides use whole lines while they are in the cache.
  constexpr int64_t kStrip = 16;
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t strip = 0; strip < whole_columns; strip += kStrip) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      for (int64_t i = strip; i < smaller(strip + kStrip, whole_columns); i += 4) {
        transpose_4x4(source + row + i * source_step, source_step, target + row * target_pitch + i, target_pitch);
      }
    }
  }
  copy_one_by_one(source + whole_columns * source_step, 1, source_step, target + whole_columns, target_pitch, 1,
                  whole_rows, columns - whole_columns);
  copy_one_by_one(source + whole_rows, 1, source_step, target + whole_rows * target_pitch, target_pitch, 1,
                  rows - whole_rows, columns);
}

void copy_words(const Word* source, int64_t source_pitch, int64_t source_step, Word* target, int64_t target_pitch,
                int64_t target_step, int64_t rows, int64_t columns) {
  if (target_step == 1 && source_step == 1 && columns >= 4) {
    for (int64_t row = 0; row < rows; ++row)
      copy_run(source + row * source_pitch, target + row * target_pitch, columns);
  } else if (target_step == 1 && source_step == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      const uint32_t word = source[row * source_pitch];
      for (int64_t i = 0; i < columns; ++i) target[row * target_pitch + i] = word;
    }
  } else if (target_step == 1 && source_pitch == 1) {
    transpose(source, source_step, target, target_pitch, rows, columns);
  } else {
    copy_one_by_one(source, source_pitch, source_step, target, target_pitch, target_step, rows, columns);
  }
}

}  // namespace

void copy(const float* source, int64_t source_pitch, int64_t source_step, float* target, int64_t target_pitch,
          int64_t target_step, int64_t rows, int64_t columns) {
  // Three planes to pixels, as at the start of most vision models.
  if (kLanes > 1 && columns == 3 && source_pitch == 1 && target_pitch == 3 && target_step == 1) {
    for (; rows >= kLanes; rows -= kLanes, source += kLanes, target += 3 * kLanes) {
      hn::StoreInterleaved3(load(source), load(source + source_step), load(source + 2 * source_step), kFloats, target);
    }
  }
  copy_words(reinterpret_cast<const Word*>(source), source_pitch, source_step, reinterpret_cast<Word*>(target),
             target_pitch, target_step, rows, columns);
}

void pack(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
          float* target, int64_t panel_stride) {
  // A row-major source is read in bands of a few rows, each once, rather than down a whole column for each panel.
  const int64_t band = column_stride == 1 ? 16 : larger(depth, 1);
  for (int64_t first = 0; first < depth; first += band) {
    const int64_t rows = smaller(band, depth - first);
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      const int64_t width = smaller(kPanelWidth, columns - column);
      float* panel = target + column / kPanelWidth * panel_stride + first * kPanelWidth;
      if (width < kPanelWidth) __builtin_memset(panel, 0, rows * kPanelWidth * sizeof(float));
      copy_words(static_cast<const Word*>(source) + first * depth_stride + column * column_stride, depth_stride,
                 column_stride, reinterpret_cast<Word*>(panel), kPanelWidth, 1, rows, width);
    }
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
