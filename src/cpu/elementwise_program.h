#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "graph/graph.h"

namespace tenspeed::cpu {

/// A chain of float32 arithmetic as instructions on blocks of elements.
struct ElementwiseProgram {
  struct Source {
    enum class Kind : uint8_t { Input, Number, Result };
    Kind kind = Kind::Number;
    size_t index = 0;  ///< among `inputs`, or of the instruction
    float number = 0;
  };
  struct Instruction {
    enum class Kind : uint8_t { Unary, Binary, Activation };
    Kind kind = Kind::Unary;
    UnaryOp unary = {};
    BinaryOp binary = {};
    Activation activation = {};
    Source a = {};
    Source b = {};
  };

  std::vector<size_t> inputs;             ///< the node's inputs that it reads
  std::vector<Instruction> instructions;  ///< the last one gives the output
  /// The highest rank among the constants that became numbers, which the output must have at least.
  size_t least_rank = 0;
};

/// For an element-wise operator or fused chain; nothing for any other node.
std::optional<ElementwiseProgram> compile_elementwise(const Node& node);

}  // namespace tenspeed::cpu
