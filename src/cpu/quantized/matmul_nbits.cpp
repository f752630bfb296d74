#include <bit>

#include "cpu/isa.h"
#include "cpu/quantized/compact_gemm.h"
#include "cpu/work.h"
#include "ops/schema.h"

namespace tenspeed::cpu {
namespace {

enum Input : uint8_t { kWeights = 1, kScales, kZeros, kGroups, kBias };

/// The accuracy level that lets the rows be quantised to 8 bits. All others get float32.
constexpr int64_t kInt8Level = 4;

class MatMulNBits final : public Kernel {
 public:
  MatMulNBits(const QuantizedKernels& kernels, CompactGemm::Weights weights, bool has_bias)
      : gemm_(kernels, std::move(weights)), has_bias_(has_bias) {}

  std::string_view name() const override { return gemm_.weights().quantizes_rows ? "nbits_gemm_int8" : "nbits_gemm"; }
  bool reads(size_t input) const override { return input == 0 || input == kBias; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::Rows : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Rows; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const auto epilogue = [this](const Frame& frame) { return Epilogue{has_bias_ ? frame.input(kBias) : nullptr}; };
    return gemm_.prepare(inputs[0], outputs[0], epilogue, threads);
  }

 private:
  CompactGemm gemm_;
  bool has_bias_;
};

bool is_constant(const Edge* edge, DType dtype, int64_t columns, int64_t per_column) {
  if (edge == nullptr || !edge->constant() || edge->type.dtype != dtype) return false;
  return edge->constant()->size() % columns == 0 && edge->constant()->size() / columns == per_column;
}

/// Packs what has a run of 4-byte words for each column.
class ColumnPacker {
 public:
  ColumnPacker(const Lowering& lowering, int64_t columns)
      : lowering_(lowering), kernels_(*quantized_kernels(lowering.kernels).floats), columns_(columns) {}

  PackedWeights words(const Edge* edge, int64_t count) const {
    return get(edge, count, "words", [&](const void* source, float* target) { pack(source, count, target); });
  }

  /// Zero points that fill bytes from their low bits up become floats.
  PackedWeights fields(const Edge* edge, int64_t count, int bits) const {
    return get(edge, count, format("{}-bit fields", bits), [&](const void* source, float* target) {
      std::vector<float> floats(columns_ * count);
      for (int64_t column = 0; column < columns_; ++column) {
        const uint8_t* bytes = static_cast<const uint8_t*>(source) + column * ceil_div(count * bits, 8);
        for (int64_t i = 0; i < count; ++i) {
          floats[column * count + i] = static_cast<float>(bytes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1));
        }
      }
      pack(floats.data(), count, target);
    });
  }

 private:
  PackedWeights get(const Edge* edge, int64_t count, std::string_view what,
                    const std::function<void(const void*, float*)>& fill) const {
    return lowering_.weights.get(edge->constant(),
                                 format("{} columns of {} {} for {}", columns_, count, what, kernels_.name),
                                 checked_multiply(count, round_up(columns_, kernels_.panel_width)), fill);
  }

  void pack(const void* source, int64_t count, float* target) const {
    const int64_t width = kernels_.panel_width;
    const int threads = threads_for(static_cast<double>(columns_ * count) * kCostOfElement, lowering_.threads);
    parallel_for(threads, ceil_div(columns_, width), [&](int64_t panel, int /*thread*/) {
      const int64_t first = panel * width;
      kernels_.pack(static_cast<const std::byte*>(source) + first * count * sizeof(float), 1, count, count,
                    std::min(width, columns_ - first), target + first * count, count * width);
    });
  }

  const Lowering& lowering_;
  const Kernels& kernels_;
  int64_t columns_;
};

}  // namespace

KernelPtr lower_matmul_nbits(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (op.domain != kContribDomain || op.type != "MatMulNBits" || node.input(kGroups) != nullptr) return nullptr;
  // The shape rule reports what is invalid.
  constexpr int64_t kLargest = int64_t{1} << 30;
  const int64_t depth = op.get_int("K", 0);
  const int64_t columns = op.get_int("N", 0);
  const int64_t block = op.get_int("block_size", 0);
  const int64_t bits = op.get_int("bits", 4);
  if (std::min(depth, columns) < 1 || std::max({depth, columns, block}) > kLargest) return nullptr;
  if (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block)) || (bits != 2 && bits != 4 && bits != 8))
    return nullptr;
  const int64_t blocks = ceil_div(depth, block);
  const int64_t words = blocks * block * bits / 32;
  const Edge* zeros = node.input(kZeros);
  const bool has_float_zeros = is_constant(zeros, DType::Float32, columns, blocks);
  const bool has_packed_zeros = is_constant(zeros, DType::UInt8, columns, ceil_div(blocks * bits, 8));
  if (!is_constant(node.input(kWeights), DType::UInt8, columns, 4 * words) ||
      !is_constant(node.input(kScales), DType::Float32, columns, blocks) ||
      (zeros != nullptr && !has_float_zeros && !has_packed_zeros)) {
    return nullptr;
  }

  const QuantizedKernels& kernels = quantized_kernels(lowering.kernels);
  const ColumnPacker packer(lowering, columns);
  CompactGemm::Weights weights{.kind = CompactPanel::Kind::Integers,
                               .depth = depth,
                               .columns = columns,
                               .panel_floats = words * kernels.floats->panel_width,
                               .packed = packer.words(node.input(kWeights), words),
                               .bits = static_cast<int>(bits),
                               .block = block,
                               .scales = packer.words(node.input(kScales), blocks),
                               .quantizes_rows = bits > 2 && op.get_int("accuracy_level", 0) == kInt8Level};
  if (has_float_zeros) weights.zeros = packer.words(zeros, blocks);
  if (has_packed_zeros) weights.zeros = packer.fields(zeros, blocks, weights.bits);
  return std::make_shared<MatMulNBits>(kernels, std::move(weights), node.input(kBias) != nullptr);
}

}  // namespace tenspeed::cpu
