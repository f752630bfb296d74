#include "cpu/strided_copy.h"

#include <array>
#include <cstring>

#include "cpu/isa.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kBlockElements = 4096;
constexpr size_t kTarget = 0;
constexpr size_t kSource = 1;

template <size_t kBytes>
void copy_block(const LoopNest& nest, const LoopNest::Block& block, const void* source, void* target) {
  using Element = std::array<std::byte, kBytes>;
  const int64_t from_step = nest.column_step(kSource);
  const int64_t to_step = nest.column_step(kTarget);
  for (int64_t row = 0; row < block.rows; ++row) {
    const Element* from = static_cast<const Element*>(source) + row * nest.row_pitch(kSource);
    Element* to = static_cast<Element*>(target) + row * nest.row_pitch(kTarget);
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to, from, block.columns * kBytes);
    } else {
      for (int64_t i = 0; i < block.columns; ++i) to[i * to_step] = from[i * from_step];
    }
  }
}

class CopyKernel final : public Kernel {
 public:
  explicit CopyKernel(const Kernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "copy"; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return {[copy = StridedCopy(kernels_, inputs[0], outputs[0].strides, threads)](const Frame& frame) {
      copy(frame.inputs[0], frame.outputs[0]);
    }};
  }

 private:
  const Kernels& kernels_;
};

}  // namespace

StridedCopy::StridedCopy(const Kernels& kernels, const Operand& source, const Strides& target_strides, int threads)
    : kernels_(kernels),
      element_size_(static_cast<int64_t>(size_of(source.dtype))),
      threads_(threads_for(static_cast<double>(source.size()) * kCostOfElement, threads)),
      nest_(source.shape, std::array{target_strides, source.strides}, kBlockElements, true) {}

void StridedCopy::operator()(const void* source, void* target) const {
  parallel_ranges(threads_, nest_.block_count(), [&](int64_t first, int64_t end, int) {
    for (int64_t index = first; index < end; ++index) {
      const LoopNest::Block block = nest_.block(index);
      const void* from = static_cast<const std::byte*>(source) + nest_.offset(block, kSource) * element_size_;
      void* to = static_cast<std::byte*>(target) + nest_.offset(block, kTarget) * element_size_;
      if (element_size_ == sizeof(float)) {
        kernels_.copy(static_cast<const float*>(from), nest_.row_pitch(kSource), nest_.column_step(kSource),
                      static_cast<float*>(to), nest_.row_pitch(kTarget), nest_.column_step(kTarget), block.rows,
                      block.columns);
      }
      if (element_size_ == 1) {
        quantized_kernels(kernels_).copy_bytes({static_cast<const uint8_t*>(from), nest_.row_pitch(kSource)},
                                               nest_.column_step(kSource),
                                               {static_cast<uint8_t*>(to), nest_.row_pitch(kTarget)},
                                               nest_.column_step(kTarget), block.rows, block.columns, 0);
      }
      if (element_size_ == 2) copy_block<2>(nest_, block, from, to);
      if (element_size_ == 8) copy_block<8>(nest_, block, from, to);
      if (element_size_ == 16) copy_block<16>(nest_, block, from, to);
    }
  });
}

KernelPtr make_copy_kernel(const Kernels& kernels) { return std::make_shared<CopyKernel>(kernels); }

}  // namespace tenspeed::cpu
