// Between floats and bytes.

#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Calls `body(row, column, access)` for each vector. Rows without gaps count as one.
template <class Body>
HWY_INLINE void for_each_vector_of(int64_t rows, int64_t columns, bool has_gaps, const Body& body) {
  for (int64_t row = 0; row < (has_gaps ? rows : 1); ++row) {
    for_each_vector(has_gaps ? columns : rows * columns,
                    [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { body(row, i, access); });
  }
}

/// Stores the low bytes of `bytes_of(row, column, access)` for each vector.
template <class Body>
HWY_INLINE void fill_bytes(RowsOf<uint8_t> target, int64_t rows, int64_t columns, bool has_gaps, const Body& bytes_of) {
  const int64_t count = has_gaps ? columns : rows * columns;
  for (int64_t row = 0; row < (has_gaps ? rows : 1); ++row, target.first += target.pitch) {
    int64_t done = 0;
#if HWY_TARGET == HWY_AVX2
    // To narrow four vectors takes little more than to narrow one.
    for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
      const auto pair = [&](int64_t i) TENSPEED_INLINE_LAMBDA {
        const __m256i halves = _mm256_blend_epi16(bytes_of(row, i, Whole{}).raw,
                                                  _mm256_slli_epi32(bytes_of(row, i + kLanes, Whole{}).raw, 16), 0xAA);
        return halves & _mm256_set1_epi16(0xFF);
      };
      const __m256i order =
          _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15));
      const __m256i bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(pair(done), pair(done + 2 * kLanes)), order);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(target.first + done),
                          _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
#endif
    for_each_vector(count - done, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      store_bytes(access, bytes_of(row, done + i, access), target.first + done + i);
    });
  }
}

class Encoder {
 public:
  HWY_INLINE explicit Encoder(const Quantization& to)
      : lowest_(splat(static_cast<float>((to.is_signed ? -128 : 0) - to.zero))),
        highest_(lowest_ + splat(255)),
        zero_(splat_integer(to.zero)) {}

  /// Both take steps from the zero point.
  HWY_INLINE Vector nearest(Vector steps) const {
    return (clamp(steps, lowest_, highest_) + splat(kRounder)) - splat(kRounder);
  }
  HWY_INLINE Integers bytes(Vector steps) const { return rounded_in_low_bits(clamp(steps, lowest_, highest_)) + zero_; }

 private:
  Vector lowest_;
  Vector highest_;
  Integers zero_;
};

/// Gives a byte's steps from the zero point. As the low bits of 2^23, it needs no conversion.
class Decoder {
 public:
  HWY_INLINE explicit Decoder(const Quantization& from)
      : bits_(splat_integer(0x4B000000 | (from.is_signed ? 0x80 : 0))),
        zero_(splat(static_cast<float>((1 << 23) + from.zero + (from.is_signed ? 128 : 0)))) {}

  HWY_INLINE Vector steps(Integers bytes) const { return hn::BitCast(kFloats, bytes ^ bits_) - zero_; }

 private:
  Integers bits_;
  Vector zero_;
};

}  // namespace

void requantize(const Requantization& given) {
  const Requantization block = given;  // a copy, which the stores cannot alias
  const Encoder result(block.result);
  const Vector factor = splat(1 / block.divisor);
  const bool has_gaps = block.source.pitch != block.columns || block.target.pitch != block.columns ||
                        (block.residual.first != nullptr && block.residual.pitch != block.columns);
  const auto convert = [&](const auto& bytes_of) TENSPEED_INLINE_LAMBDA {
    fill_bytes(block.target, block.rows, block.columns, has_gaps,
               [&](int64_t row, int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
                 return bytes_of(access.load(block.source.first + row * block.source.pitch + i), row, i, access);
               });
  };
  if (block.residual.first == nullptr) {
    if (block.divisor == 1) return convert([&](Vector x, auto...) TENSPEED_INLINE_LAMBDA { return result.bytes(x); });
    return convert([&](Vector x, auto...) TENSPEED_INLINE_LAMBDA { return result.bytes(x * factor); });
  }
  const Decoder residual(block.of_residual);
  const Encoder sum(block.of_sum);
  const Vector own_share = splat(block.result.scale / block.of_sum.scale);
  const Vector residual_share = splat(block.of_residual.scale / block.of_sum.scale);
  convert([&](Vector x, int64_t row, int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const Vector other = residual.steps(load_bytes(access, block.residual.first + row * block.residual.pitch + i));
    return sum.bytes(hn::MulAdd(result.nearest(x * factor), own_share, other * residual_share));
  });
}

void quantize(RowsOf<const float> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns, Quantization to) {
  const Encoder encoder(to);
  const Vector scale = splat(to.scale);
  const bool has_gaps = source.pitch != columns || target.pitch != columns;
  fill_bytes(target, rows, columns, has_gaps, [&](int64_t row, int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const Vector steps = access.load(source.first + row * source.pitch + i) / scale;
    return hn::IfThenZeroElse(hn::RebindMask(kInts, hn::IsNaN(steps)), encoder.bytes(steps));
  });
}

void dequantize(RowsOf<const uint8_t> source, RowsOf<float> target, int64_t rows, int64_t columns, Quantization from) {
  const Decoder decoder(from);
  const Vector scale = splat(from.scale);
  const bool has_gaps = source.pitch != columns || target.pitch != columns;
  for_each_vector_of(rows, columns, has_gaps, [&](int64_t row, int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    access.store(decoder.steps(load_bytes(access, source.first + row * source.pitch + i)) * scale,
                 target.first + row * target.pitch + i);
  });
}

void scale_columns(RowsOf<float> block, int64_t rows, int64_t columns, const float* scales) {
  for_each_vector(columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const Vector scale = access.load(scales + i);
    float* place = block.first + i;
    for (int64_t row = 0; row < rows; ++row, place += block.pitch) access.store(access.load(place) * scale, place);
  });
}

void find_range(RowsOf<const float> source, int64_t rows, int64_t columns, float& lowest, float& highest) {
  // Two of each, which take turns, so that neither waits for itself.
  Vector low[] = {splat(lowest), splat(lowest)};
  Vector high[] = {splat(highest), splat(highest)};
  for_each_vector_of(rows, columns, source.pitch != columns, [&](int64_t row, int64_t i, auto access) {
    const Vector x = access.load(source.first + row * source.pitch + i);
    const Vector next_low = at_most(low[0], access.or_else(x, low[0]));
    const Vector next_high = at_least(high[0], access.or_else(x, high[0]));
    low[0] = low[1];
    high[0] = high[1];
    low[1] = next_low;
    high[1] = next_high;
  });
  lowest = lane_min(at_most(low[0], low[1]));
  highest = lane_max(at_least(high[0], high[1]));
}

void byte_patch_sum(const BytePatch& patch, int32_t zero, float scale, float* output) {
  const int32_t flip = patch.is_signed ? 0x80 : 0;
  const auto start = static_cast<int32_t>(-(zero + flip) * patch.rows * patch.columns);
  for_each_vector(patch.channels, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    Integers sum = splat_integer(start);
    for (int64_t y = 0; y < patch.rows; ++y) {
      const uint8_t* line = patch.first + y * patch.row_step + i;
      for (int64_t x = 0; x < patch.columns; ++x) {
        sum += load_bytes(access, line + x * patch.column_step) ^ splat_integer(flip);
      }
    }
    access.store(to_floats(sum) * splat(scale), output + i);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
