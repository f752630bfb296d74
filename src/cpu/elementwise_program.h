#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "graph/graph.h"
#include "ops/quantization.h"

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

  /// One of the node's that it reads.
  struct Input {
    size_t position = 0;
    std::optional<Quantization> quantization = {};  ///< if it is bytes
  };

  std::vector<Input> inputs;
  std::vector<Instruction> instructions;  ///< the last one gives the output; without any, the one input does
  std::optional<Quantization> result;     ///< if the output is bytes
  /// The highest rank among the constants that became numbers, which the output must have at least.
  size_t least_rank = 0;
};

/// For an element-wise operator, a quantisation or a fused chain; nothing for any other node.
std::optional<ElementwiseProgram> compile_elementwise(const Node& node);

}  // namespace tenspeed::cpu
