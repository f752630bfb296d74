#include "quantize/weights.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/minifloat.h"
#include "passes/queries.h"

namespace tenspeed::quantize {

std::optional<Weights> weights_of(const Edge* edge) {
  bool transposed = false;
  for (; edge != nullptr && edge->producer() != nullptr; edge = edge->producer()->input(0)) {
    const Node& node = *edge->producer();
    if (passes::rank_of(edge) == 2 && passes::swaps_last_axes(node)) {
      transposed = !transposed;
    } else if (!node.operation.is("Identity")) {
      return std::nullopt;
    }
  }
  if (edge == nullptr || !edge->constant() || edge->constant()->size() == 0) return std::nullopt;
  const DType dtype = edge->constant()->dtype();
  if (dtype != DType::Float32 && dtype != DType::Float16 && dtype != DType::BFloat16) return std::nullopt;
  return Weights{edge->constant(), edge->name, transposed};
}

std::optional<Weights> float32_weights_of(const Edge* edge) {
  return passes::is_float32(edge) ? weights_of(edge) : std::nullopt;
}

std::optional<Linear> linear_of(const Node& node) {
  const Operation& op = node.operation;
  const bool is_plain_gemm = op.is("Gemm") && op.get_float("alpha", 1) == 1 && !op.get_bool("transA") &&
                             (node.input(2) == nullptr || op.get_float("beta", 1) == 1);
  std::optional<Weights> matrix = is_plain_gemm || op.is("MatMul") ? weights_of(node.input(1)) : std::nullopt;
  if (!matrix || matrix->shape().size() != 2) return std::nullopt;
  matrix->transposed ^= op.get_bool("transB");
  return Linear{node.input(0), std::move(*matrix), node.input(2)};
}

void read_floats(const Constant& constant, int64_t first, std::span<float> target) {
  const char* bytes = static_cast<const char*>(constant.bytes()) + first * size_of(constant.dtype());
  if (constant.dtype() == DType::Float32) {
    std::memcpy(target.data(), bytes, target.size_bytes());
    return;
  }
  const bool is_float16 = constant.dtype() == DType::Float16;
  for (float& element : target) {
    uint16_t bits = 0;
    std::memcpy(&bits, std::exchange(bytes, bytes + sizeof bits), sizeof bits);
    element = is_float16 ? float16_to_float(bits) : bfloat16_to_float(bits);
  }
}

void for_each_chunk(const Constant& constant, const std::function<void(int64_t, std::span<const float>)>& visit) {
  constexpr int64_t kChunk = int64_t{1} << 14;
  constexpr int64_t kMostResident = kChunk * 256;
  std::vector<float> chunk;
  for (int64_t first = 0; first < constant.size(); first += kChunk) {
    chunk.resize(std::min(kChunk, constant.size() - first));
    read_floats(constant, first, chunk);
    visit(first, chunk);
    if ((first + kChunk) % kMostResident == 0) constant.done_reading();
  }
  constant.done_reading();
}

void fail_not_finite(const Weights& weights) {
  fail(ErrorCode::InvalidArgument, "the weights '{}' must be finite, got NaN or infinity", weights.name);
}

}  // namespace tenspeed::quantize
