#include <algorithm>
#include <bit>

#include "ops/registry.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

/// Each group of codes is one number with that many digits, and takes `width` bits.
struct Grouping {
  explicit Grouping(const Operation& operation) {
    if (operation.has("bits")) {
      require(!operation.has("radix") && !operation.has("group_size"), "bits excludes radix and group_size");
      width = operation.get_int("bits");
      require(width >= 1 && width <= 8, "bits must be from 1 to 8, got {}", width);
      radix = int64_t{1} << width;
      return;
    }
    radix = operation.get_int("radix");
    digits = operation.get_int("group_size");
    require(radix >= 2 && radix <= 256 && digits >= 1,
            "radix must be from 2 to 256 and group_size positive, got {} and {}", radix, digits);
    int64_t values = 1;
    for (int64_t i = 0; i < digits; ++i) values = checked_multiply(values, radix);
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)));
  }

  Dim words_for(const Dim& codes, DType word) const {
    require(word == DType::UInt8 || word == DType::UInt32, "the words must be uint8 or uint32, got {}", word);
    return ceil_div(ceil_div(codes, digits) * width, bit_width(word));
  }

  int64_t radix = 0;
  int64_t digits = 1;
  int64_t width = 0;
};

constexpr TypeList<uint8_t, uint32_t> kWords;

size_t packed_axis(const Operation& operation, int64_t rank) {
  return resolve_axis(operation.get_int("axis", -1), rank);
}

void pack_shapes(Inference& node) {
  expect_dtype(node, 0, "the codes", {DType::UInt8});
  Dims dims = node.dims(0);
  Dim& size = dims[packed_axis(node.op, node.rank(0))];
  size = Grouping(node.op).words_for(size, node.output(0).dtype);
  node.set_dims(0, std::move(dims));
}

void unpack_shapes(Inference& node) {
  const Dim count = scalar_of(node, 1, "count");
  require_sizes({count}, "the count");
  Dims dims = node.dims(0);
  Dim& size = dims[packed_axis(node.op, node.rank(0))];
  const Dim words = Grouping(node.op).words_for(count, node.dtype(0));
  require(!differ(size, words), "{} codes take {} words, got {}", count, words, size);
  size = count;
  node.set_dims(0, std::move(dims));
}

template <class Word>
void pack_line(const Grouping& grouping, const uint8_t* codes, int64_t count, int64_t step, Word* words) {
  constexpr int64_t kBits = 8 * sizeof(Word);
  int64_t bit = 0;
  for (int64_t first = 0; first < count; first += grouping.digits) {
    uint64_t number = 0;
    for (int64_t i = std::min(first + grouping.digits, count); i-- > first;) {
      require(codes[i * step] < grouping.radix, "a code must be below {}, got {}", grouping.radix,
              int{codes[i * step]});
      number = number * grouping.radix + codes[i * step];
    }
    for (int64_t i = 0; i < grouping.width; ++i, ++bit) words[bit / kBits * step] |= (number >> i & 1) << bit % kBits;
  }
}

template <class Word>
void unpack_line(const Grouping& grouping, const Word* words, int64_t count, int64_t step, uint8_t* codes) {
  constexpr int64_t kBits = 8 * sizeof(Word);
  int64_t bit = 0;
  for (int64_t first = 0; first < count; first += grouping.digits) {
    uint64_t number = 0;
    for (int64_t i = 0; i < grouping.width; ++i, ++bit)
      number |= (uint64_t{words[bit / kBits * step]} >> bit % kBits & 1) << i;
    for (int64_t i = first; i < std::min(first + grouping.digits, count); ++i, number /= grouping.radix) {
      codes[i * step] = static_cast<uint8_t>(number % grouping.radix);
    }
  }
}

/// Calls `visit(from, to, step)` with the offsets of each line along the axis in the input and the output.
template <class Visit>
void for_each_line(const Shape& input, const Shape& output, size_t axis, Visit visit) {
  const AxisSpan span(input, axis);
  for (int64_t outer = 0; outer < span.outer; ++outer) {
    for (int64_t i = 0; i < span.inner; ++i) {
      visit(outer * span.size * span.inner + i, outer * output[axis] * span.inner + i, span.inner);
    }
  }
}

void pack(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  const Grouping grouping(call.op);
  const size_t axis = packed_axis(call.op, x.rank());
  dispatch(kWords, y.dtype(), [&]<class Word>() {
    std::ranges::fill(y.span<Word>(), 0);
    for_each_line(x.shape(), y.shape(), axis, [&](int64_t from, int64_t to, int64_t step) {
      pack_line(grouping, x.data<uint8_t>() + from, x.shape()[axis], step, y.data<Word>() + to);
    });
  });
}

void unpack(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  const Grouping grouping(call.op);
  const size_t axis = packed_axis(call.op, x.rank());
  dispatch(kWords, x.dtype(), [&]<class Word>() {
    for_each_line(x.shape(), y.shape(), axis, [&](int64_t from, int64_t to, int64_t step) {
      unpack_line(grouping, x.data<Word>() + from, y.shape()[axis], step, y.data<uint8_t>() + to);
    });
  });
}

}  // namespace

void register_pack(OpRegistry& ops) {
  ops.add("Pack", {.since = 29,
                   .attributes = "axis bits group_size output_type radix",
                   .types = [](Inference& node) { node.set_dtype(0, node.op.get_dtype("output_type", DType::UInt8)); },
                   .shapes = pack_shapes,
                   .compute = pack});
  ops.add("Unpack", {.since = 29,
                     .inputs = {2},
                     .attributes = "axis bits group_size radix",
                     .shape_inputs = {1},
                     .types = outputs_are<DType::UInt8>,
                     .shapes = unpack_shapes,
                     .compute = unpack});
}

}  // namespace tenspeed
