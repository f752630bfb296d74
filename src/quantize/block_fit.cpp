#include "quantize/block_fit.h"

#include <array>
#include <atomic>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/convert.h"
#include "core/minifloat.h"
#include "core/thread_pool.h"
#include "quantize/grid.h"

namespace tenspeed::quantize {
namespace {

// Blocks of so many columns are fitted side by side, so that the loops over them are vectorised.
constexpr int64_t kLanes = 16;
constexpr int64_t kLargestBlock = 256;
using Lanes = std::array<float, kLanes>;
using Rows = std::span<const Lanes>;

// How many steps are added to the span of a block's grid. More steps clip its extremes. The first wins ties.
constexpr float kExtraSteps[] = {0, -0.25F, 0.25F, -0.5F, 0.5F, -0.75F, 0.75F, -1};

struct Grids {
  Lanes scales = {};
  Lanes zeros = {};
};

inline float steps_from_zero(float scaled, float zero, float highest) {
  const float level = round_small(scaled) + zero;
  const float above = level > 0 ? level : 0;
  return (above < highest ? above : highest) - zero;
}

float inverse_of(float scale) { return std::abs(scale) >= std::numeric_limits<float>::min() ? 1 / scale : 0; }

Grids spanning(const Lanes& lows, const Lanes& highs, const BlockFormat& format, float extra_steps) {
  const auto middle = static_cast<float>(1 << (format.bits - 1));
  Grids grids;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    if (format.symmetric) {
      // There is one more level below the middle than above, and the sign of the scale gives it to the extreme.
      grids.scales[lane] = (highs[lane] > -lows[lane] ? highs[lane] : lows[lane]) / -(middle + extra_steps);
      grids.zeros[lane] = middle;
    } else {
      grids.scales[lane] = (highs[lane] - lows[lane]) / (2 * middle - 1 + extra_steps);
      const float zero = round_small(-lows[lane] * inverse_of(grids.scales[lane]) - extra_steps / 2);
      grids.zeros[lane] = std::clamp(zero, 0.0F, 2 * middle - 1);
    }
  }
  return grids;
}

/// How much each weight's error counts. A long symmetric block would otherwise clip its largest, which matter most.
void weigh(Rows rows, const BlockFormat& format, std::span<Lanes> importance) {
  const bool favours_large = format.symmetric && format.block_size >= 128;
  Lanes typical = {};
  for (const Lanes& row : rows) {
    for (int64_t lane = 0; lane < kLanes; ++lane) typical[lane] += row[lane] * row[lane];
  }
  for (float& sum : typical) sum = std::sqrt(sum / static_cast<float>(rows.size()));
  for (size_t i = 0; i < rows.size(); ++i) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      importance[i][lane] = favours_large ? typical[lane] + std::abs(rows[i][lane]) : 1;
    }
  }
}

/// Gives each grid the scale that suits the levels which it chose, and returns the squared errors that are left.
Lanes refit(Rows rows, Rows importance, Grids& grids, float highest) {
  Lanes inverses;
  std::ranges::transform(grids.scales, inverses.begin(), inverse_of);
  const Lanes zeros = grids.zeros;
  // All are in steps of the grid, where the residuals are small enough to sum in float32.
  Lanes squared_residuals = {};
  Lanes products = {};
  Lanes squared_steps = {};
  for (size_t i = 0; i < rows.size(); ++i) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const float share = importance[i][lane];
      const float scaled = rows[i][lane] * inverses[lane];
      const float steps = steps_from_zero(scaled, zeros[lane], highest);
      squared_residuals[lane] += share * (scaled - steps) * (scaled - steps);
      products[lane] += share * (scaled - steps) * steps;
      squared_steps[lane] += share * steps * steps;
    }
  }
  Lanes errors;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float stretch = squared_steps[lane] > 0 ? products[lane] / squared_steps[lane] : 0;
    errors[lane] = (squared_residuals[lane] - stretch * products[lane]) * grids.scales[lane] * grids.scales[lane];
    grids.scales[lane] *= 1 + stretch;
  }
  return errors;
}

/// Gives nothing unless the values are finite.
std::optional<Grids> best_grids(Rows rows, const BlockFormat& format) {
  Lanes lows = {};
  Lanes highs = {};
  Lanes zeros = {};  // NaN after any value that is not finite
  for (const Lanes& row : rows) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      lows[lane] = row[lane] < lows[lane] ? row[lane] : lows[lane];
      highs[lane] = row[lane] > highs[lane] ? row[lane] : highs[lane];
      zeros[lane] += row[lane] * 0;
    }
  }
  if (std::ranges::any_of(zeros, [](float zero) { return zero != 0; })) return std::nullopt;
  std::array<Lanes, kLargestBlock> importance;
  weigh(rows, format, importance);
  Grids best = spanning(lows, highs, format, 0);
  Lanes least;
  least.fill(std::numeric_limits<float>::infinity());
  for (const float extra_steps : kExtraSteps) {
    Grids grids = spanning(lows, highs, format, extra_steps);
    const Lanes errors = refit(rows, importance, grids, static_cast<float>((1 << format.bits) - 1));
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (!(errors[lane] < least[lane])) continue;
      least[lane] = errors[lane];
      best.scales[lane] = grids.scales[lane];
      best.zeros[lane] = grids.zeros[lane];
    }
  }
  return best;
}

float as_stored(float scale, DType dtype) {
  if (dtype == DType::Float16) return float16_to_float(float_to_float16(scale));
  return dtype == DType::BFloat16 ? bfloat16_to_float(float_to_bfloat16(scale)) : scale;
}

void put_field(uint8_t* row, int64_t index, int64_t bits, int level) {
  row[index * bits / 8] |= static_cast<uint8_t>(level << (index * bits % 8));
}

class MatrixFitter {
 public:
  MatrixFitter(const Weights& matrix, const BlockFormat& format)
      : matrix_(matrix),
        format_(format),
        depth_(matrix.shape()[0]),
        columns_(matrix.shape()[1]),
        blocks_(ceil_div(depth_, format.block_size)),
        groups_(ceil_div(columns_, kLanes)),
        values_(Tensor::zeros(DType::UInt8, {columns_, blocks_, format.block_size * format.bits / 8})),
        scales_(DType::Float32, {columns_, blocks_}),
        zeros_(columns_ * blocks_) {}

  BlockMatrix fit(int threads) && {
    // The tiles go in the order of the file, some 16 MB at a time.
    const int64_t at_once = (int64_t{1} << 22) / (kLanes * format_.block_size);
    std::atomic<bool> all_finite = true;
    for (int64_t first = 0; first < blocks_ * groups_; first += at_once) {
      parallel_for(threads, std::min(at_once, blocks_ * groups_ - first), [&](int64_t offset, int /*thread*/) {
        const int64_t tile = first + offset;
        const bool finite = matrix_.transposed ? fit_tile(tile % blocks_, tile / blocks_ * kLanes)
                                               : fit_tile(tile / groups_, tile % groups_ * kLanes);
        if (!finite) all_finite = false;
      });
      matrix_.stored->done_reading();
      if (!all_finite) fail_not_finite(matrix_);
    }
    Tensor zeros = Tensor::zeros(DType::UInt8, {columns_, ceil_div(blocks_ * format_.bits, 8)});
    for (int64_t i = 0; i < columns_ * blocks_; ++i) {
      put_field(zeros.data<uint8_t>() + i / blocks_ * zeros.shape()[1], i % blocks_, format_.bits, zeros_[i]);
    }
    return {values_, convert(scales_, matrix_.stored->dtype()), zeros};
  }

 private:
  void read_tile(int64_t first_row, int64_t first_column, int64_t width, std::span<Lanes> rows) const {
    if (width < kLanes) std::ranges::fill(rows, Lanes());
    if (!matrix_.transposed) {
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        read_floats(*matrix_.stored, (first_row + i) * columns_ + first_column, std::span(rows[i]).first(width));
      }
      return;
    }
    std::array<float, kLargestBlock> column;
    for (int64_t lane = 0; lane < width; ++lane) {
      read_floats(*matrix_.stored, (first_column + lane) * depth_ + first_row, std::span(column).first(rows.size()));
      for (size_t i = 0; i < rows.size(); ++i) rows[i][lane] = column[i];
    }
  }

  bool fit_tile(int64_t block, int64_t first_column) {
    const int64_t first_row = block * format_.block_size;
    const int64_t width = std::min(kLanes, columns_ - first_column);
    std::array<Lanes, kLargestBlock> tile;
    const std::span<Lanes> rows = std::span(tile).first(std::min(format_.block_size, depth_ - first_row));
    read_tile(first_row, first_column, width, rows);
    const std::optional<Grids> grids = best_grids(rows, format_);
    if (!grids) return false;
    const int64_t bits = format_.bits;
    const auto highest = static_cast<float>((1 << bits) - 1);
    for (int64_t lane = 0; lane < width; ++lane) {
      const int64_t index = (first_column + lane) * blocks_ + block;
      const float scale = scales_.data<float>()[index] = as_stored(grids->scales[lane], matrix_.stored->dtype());
      const float inverse = inverse_of(scale);
      const float zero = grids->zeros[lane];
      zeros_[index] = static_cast<uint8_t>(zero);
      uint8_t* bytes = values_.data<uint8_t>() + index * values_.shape()[2];
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        put_field(bytes, i, bits, static_cast<int>(steps_from_zero(rows[i][lane] * inverse, zero, highest) + zero));
      }
    }
    return true;
  }

  const Weights& matrix_;
  BlockFormat format_;
  int64_t depth_;
  int64_t columns_;
  int64_t blocks_;
  int64_t groups_;
  Tensor values_;
  Tensor scales_;
  std::vector<uint8_t> zeros_;  // apart, since two tiles would share a byte
};

}  // namespace

BlockMatrix fit_blocks(const Weights& matrix, const BlockFormat& format, int threads) {
  require(format.bits == 2 || format.bits == 4 || format.bits == 8, "bits must be 2, 4 or 8, got {}", format.bits);
  require(
      format.block_size >= 16 && format.block_size <= kLargestBlock && std::has_single_bit(uint64_t(format.block_size)),
      "the block size must be 16, 32, 64, 128 or 256, got {}", format.block_size);
  return MatrixFitter(matrix, format).fit(threads);
}

}  // namespace tenspeed::quantize
