#pragma once

// The vector kernels. They know only pointers and strides, never allocate, and never touch memory beyond what they are
// told. All distances are in elements. The folder is compiled once for each instruction set, so nothing in it may use
// inline code that other files have too, such as the standard library's: the linker could keep the widest copy.

#include <cstdint>

#include "ops/activation.h"

namespace tenspeed::cpu {

/// What happens to a block of results before it is stored: `activation(y + bias + residual)`.
struct Epilogue {
  const float* bias = nullptr;  ///< one for each column
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  Activation activation = {};
  bool residual_last = false;  ///< `activation(y + bias) + residual` instead
};

/// The epilogue of the block that starts at that row and column.
[[gnu::always_inline]] inline Epilogue shifted(Epilogue epilogue, int64_t row, int64_t column) {
  if (epilogue.bias != nullptr) epilogue.bias += column;
  if (epilogue.residual != nullptr) epilogue.residual += row * epilogue.residual_pitch + column;
  return epilogue;
}

/// Packed rows take turns, with this many elements each.
constexpr int64_t kPackedRun = 8;

/// `c = a @ b` for a block that fits the caches.
struct GemmBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;

  const float* a = nullptr;
  int64_t a_pitch = 0;
  /// Instead of `a`: row `r` is the concatenation, over the taps, of `depth` elements from
  /// `a_rows[r * a_pitch + tap] + a_offset`.
  const float* const* a_rows = nullptr;
  int64_t taps = 1;
  int64_t a_offset = 0;
  bool is_a_packed = false;  ///< `a` is what `pack_rows` made of this many rows
  /// What to prefetch meanwhile: the input of the next block.
  const float* next_a = nullptr;
  int64_t next_a_count = 0;

  const float* b = nullptr;  ///< packed
  int64_t panel_stride = 0;
  /// What to prefetch during the last panel: the start of the next block's weights.
  const float* next_b = nullptr;

  float* c = nullptr;
  int64_t c_pitch = 0;
  bool accumulate = false;  ///< add to what `c` holds
  Epilogue epilogue = {};
};

/// How a window slides along one axis.
struct SlidingAxis {
  int64_t input = 0;
  int64_t output = 0;
  int64_t kernel = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  ///< before the input; negative where the first window starts inside it
};

/// Rows of a channels-last convolution whose groups each have 1, 2 or 4 inputs and as many outputs.
struct DepthwiseRows {
  SlidingAxis y = {};
  SlidingAxis x = {};
  int64_t channels = 0;
  int64_t group_size = 1;  ///< at most the number of lanes

  const float* input = nullptr;
  int64_t input_pitch = 0;
  const float* weights = nullptr;  ///< packed, with rows by kernel row, input of the group and kernel column
  int64_t panel_stride = 0;
  float* output = nullptr;
  int64_t output_pitch = 0;
  Epilogue epilogue = {};
};

/// A rectangle of channels-last pixels.
struct PixelPatch {
  const float* first = nullptr;
  int64_t rows = 0;
  int64_t row_step = 0;
  int64_t columns = 0;
  int64_t column_step = 0;
  int64_t channels = 0;
};

/// Winograd's way to a 3x3 convolution: a square tile of outputs from one product for each input pixel. Those are its
/// "points". With stride 2, the points from `tile + 1` on along an axis all have the weights of that one.
struct Winograd {
  int64_t tile = 0;
  int64_t stride = 1;
  /// From 9 runs of `count` floats, one for each tap, to `tile + 2` squared runs. `count` is a whole number of vectors.
  void (*transform_weights)(const float* taps, int64_t tap_stride, float* points, int64_t point_stride, int64_t count);
  /// From a pixel for each point. Writes whole vectors.
  void (*transform_input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  /// To the `rows` x `columns` pixels of the tile that are inside the output. Reads whole vectors. The epilogue's
  /// residual is a patch like the output, with rows `residual_row_step` apart.
  void (*transform_output)(const float* points, int64_t point_stride, const PixelPatch& output,
                           const Epilogue& epilogue, int64_t residual_row_step);
};

/// The products at the 36 points of `Kernels::winograd4` for one vector of outputs, from untransformed weights.
struct CompactWinograd {
  static constexpr int64_t kTileGroup = 4;
  static constexpr int64_t kDepthBlock = 32;

  const float* taps;    ///< nine vectors for each channel
  const float* inputs;  ///< by block of channels, tile, point and channel
  float* products;      ///< a vector for each tile and point
  int64_t tiles;        ///< whole groups
  int64_t channels;
};

enum class UnaryOp : uint8_t { Neg, Abs, Sqrt, Reciprocal, Exp, Erf, Square, Cube, Sin, Cos, Log, Softplus, Mish };
/// The last two are activations, with the factor for negative values as their second operand.
enum class BinaryOp : uint8_t { Add, Sub, Mul, Div, Min, Max, PRelu, Elu };

/// `softmax(where(keep, x * scale, fill) + mask)` of each row.
struct SoftmaxRows {
  const float* input = nullptr;
  int64_t input_pitch = 0;
  float* output = nullptr;  ///< may be the input
  int64_t output_pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  float scale = 1;
  const float* mask = nullptr;
  int64_t mask_pitch = 0;
  const uint8_t* keep = nullptr;
  int64_t keep_pitch = 0;
  bool invert_keep = false;
  float fill = 0;
  bool nan_to_zero = false;
  bool hidden_to_zero = false;  ///< a row that is all minus infinity gives zeros
};

struct NormRows {
  const float* input = nullptr;
  int64_t input_pitch = 0;
  float* output = nullptr;  ///< may be the input
  int64_t output_pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  const float* scale = nullptr;  ///< may be null, like the bias
  const float* bias = nullptr;
  float epsilon = 0;
  bool subtract_mean = true;
};

struct Kernels {
  const char* name;
  int64_t lanes;
  int64_t tile_rows;
  /// A packed matrix is a run of panels, each this many columns wide and row-major, the last one padded with zeros.
  int64_t panel_width;
  /// Whether `pack` and `pack_rows` round to 16 bits and put two in a float, padding the depth to whole runs of those.
  /// Then `gemm` takes only packed rows, and its depth counts pairs.
  bool packs_pairs = false;
  bool are_pairs_float16 = false;  ///< and not bfloat16
  /// Whether those products are on AMX, whose runs are twice as long.
  bool multiplies_tiles = false;

  /// `source` may be misaligned. Each panel of the target gets `depth` rows.
  void (*pack)(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
               float* target, int64_t panel_stride);
  /// Copies the block's rows in the order that tiles read them. Without pairs, the depth is a multiple of `kPackedRun`.
  void (*pack_rows)(const GemmBlock& block, float* target);
  void (*gemm)(const GemmBlock& block);
  void (*depthwise)(const DepthwiseRows& rows);
  Winograd winograd2;
  Winograd winograd4;
  Winograd winograd4_strided;
  void (*compact_winograd)(const CompactWinograd& block);

  /// Applies the epilogue to a block. The target may be the source.
  void (*finish)(const float* source, int64_t source_pitch, float* target, int64_t target_pitch, int64_t rows,
                 int64_t columns, const Epilogue& epilogue);
  void (*unary)(UnaryOp op, const float* x, float* y, int64_t count);
  /// A step is 1, or 0 for an operand that is one number.
  void (*binary)(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count);

  void (*softmax)(const SoftmaxRows& rows);
  /// Of one row. `y` may be `x`.
  void (*log_softmax)(const float* x, float* y, int64_t count);
  void (*normalize)(const NormRows& rows);
  float (*sum)(const float* x, int64_t count);
  /// NaN if any is.
  float (*largest)(const float* x, int64_t count);
  /// Of the distances from the centre.
  float (*sum_of_squares)(const float* x, int64_t count, float centre);
  /// `y = (x - centre) * scale + shift`. The three have that step: 1, or 0 for one number each.
  void (*rescale)(const float* x, const float* centre, const float* scale, const float* shift, int64_t step, float* y,
                  int64_t count);

  /// `matrix @ x` and `factors @ matrix`, for a dense matrix.
  void (*dot_rows)(const float* x, const float* matrix, int64_t rows, int64_t columns, float* products);
  void (*combine_rows)(const float* factors, const float* matrix, int64_t rows, int64_t columns, float* sum);

  /// The patch must not be empty.
  void (*patch_max)(const PixelPatch& patch, float* output);
  void (*patch_sum)(const PixelPatch& patch, float scale, float* output);
  void (*patch_sum_of_squares)(const PixelPatch& patch, const float* centre, float scale, float* output);
  void (*weighted_sum)(const float* const* pixels, const float* weights, int64_t count, int64_t channels,
                       float* output);

  /// Copies a block of 4-byte elements, bit for bit, between any strides.
  void (*copy)(const float* source, int64_t source_pitch, int64_t source_step, float* target, int64_t target_pitch,
               int64_t target_step, int64_t rows, int64_t columns);

  /// Runs at the core's peak rate. Returns the number of floating-point operations done.
  int64_t (*multiply_add_in_registers)(int64_t turns);
};

/// What stands in for three of the kernels, with `packs_pairs`.
struct PairProducts {
  decltype(Kernels::pack) pack;
  decltype(Kernels::pack_rows) pack_rows;
  decltype(Kernels::gemm) gemm;
};

// clang-format off
namespace baseline { extern const Kernels kKernels; }
namespace avx2 { extern const Kernels kKernels; }
namespace avx512 { extern const Kernels kKernels; extern const PairProducts kBf16Products, kBf16Tiles; }
// clang-format on

}  // namespace tenspeed::cpu
