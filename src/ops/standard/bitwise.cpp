#include "ops/support/binary.h"
#include "ops/support/scalar_math.h"
#include "ops/support/unary.h"

namespace tenspeed {
namespace {

/// A negative amount counts as too large.
template <class T>
bool shifts_everything_out(T amount) {
  return static_cast<uint64_t>(amount) >= 8 * sizeof(T);
}

constexpr auto kShiftLeft = []<class T>(T x, T amount) {
  return static_cast<T>(shifts_everything_out(amount) ? 0 : static_cast<uint64_t>(x) << amount);
};

constexpr auto kShiftRight = []<class T>(T x, T amount) {
  if (shifts_everything_out(amount)) return static_cast<T>(scalar::is_negative(x) ? -1 : 0);
  return static_cast<T>(x >> amount);
};

bool shifts_left(const Operation& operation) {
  const std::string_view direction = operation.get_string("direction");
  require(direction == "LEFT" || direction == "RIGHT", "direction must be 'LEFT' or 'RIGHT', got '{}'", direction);
  return direction == "LEFT";
}

void bit_shift_shapes(Inference& node) {
  shifts_left(node.op);
  broadcast_same_dtype(node);
}

void bit_shift(Call& call) {
  if (shifts_left(call.op)) return combine_inputs(call, kInts, kShiftLeft);
  combine_inputs(call, kInts, kShiftRight);
}

}  // namespace

void register_bitwise(OpRegistry& ops) {
  ops.add("BitwiseAnd", binary(18, kInts, []<class T>(T a, T b) { return static_cast<T>(a & b); }));
  ops.add("BitwiseOr", binary(18, kInts, []<class T>(T a, T b) { return static_cast<T>(a | b); }));
  ops.add("BitwiseXor", binary(18, kInts, []<class T>(T a, T b) { return static_cast<T>(a ^ b); }));
  ops.add("BitwiseNot", unary(18, kInts, [](auto x) { return ~x; }));
  ops.add("BitShift",
          {.since = 11, .inputs = {2}, .attributes = "direction", .shapes = bit_shift_shapes, .compute = bit_shift});
}

}  // namespace tenspeed
