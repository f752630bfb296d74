#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string_view>

#include "core/strided.h"
#include "graph/operation.h"

namespace tenspeed {

class Call;
class Inference;

constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr std::string_view kContribDomain = "com.microsoft";

/// A set of input positions, all below 32.
class InputSet {
 public:
  constexpr InputSet(std::initializer_list<int> positions = {}) {
    for (const int position : positions) bits_ |= uint32_t{1} << position;
  }
  constexpr bool contains(size_t position) const { return position < 32 && (bits_ >> position & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

/// How many inputs or outputs a node may have. The first `least` inputs cannot be omitted.
struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  size_t least = 1;
  size_t most = least;
};

/// What an operator means. Most differences between versions are tests of `operation.opset` in its functions.
struct Schema {
  std::string_view domain = {};
  /// The first opset that this schema describes; it holds until the next schema of the same name.
  int64_t since = 1;
  Arity inputs = {};
  Arity outputs = {};
  /// The attribute names of all its versions, between spaces. A node with any other is refused.
  std::string_view attributes = {};

  /// Inputs whose contents decide the output shapes. When planning, they are given as constants.
  InputSet shape_inputs = {};

  /// Sets the outputs' element types, which start as that of input 0. Any input's type may be Undefined (unknown).
  void (*types)(Inference&) = nullptr;

  /// Sets the outputs' dims, and the contents of short integer outputs where it can. It is also the one place that
  /// validates: it throws on all that `compute`, or a provider's kernel, cannot safely be given. It is called only when
  /// every input is a tensor of known type and rank; symbolically at load, and with constant dims before `compute`.
  /// Null for operators on sequences, maps and optionals.
  void (*shapes)(Inference&) = nullptr;

  /// The plain kernel. With a shape rule, and unless `data_dependent`, the outputs come allocated, and it is not called
  /// when all of them are empty. Otherwise it makes them. Null for control flow, and where `view` always succeeds.
  void (*compute)(Call&) = nullptr;

  /// For an output that only rearranges input 0: turns the view of that input into one of the output, or returns false
  /// if there is none. All dims are constant, and the output is not empty.
  bool (*view)(const Inference& facts, size_t output, View& view) = nullptr;

  /// The output shapes depend on more than `shape_inputs`, as NonZero's do.
  bool data_dependent = false;
  /// Only the shape of input 0 is read: the shape rule gives the output's contents, and there is no `compute`.
  bool reads_shape_only = false;
  /// Two runs may give different results, so it is never folded or merged.
  bool random = false;
  /// `compute` sees every float16 and bfloat16 input and output as float32.
  bool widen = false;
};

/// Null if the operator is unknown, or is newer than the operation's opset.
const Schema* find_schema(const Operation& operation);
/// Throws where `find_schema` gives null.
const Schema& schema_of(const Operation& operation);

}  // namespace tenspeed
