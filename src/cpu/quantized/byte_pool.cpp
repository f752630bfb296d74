#include "cpu/isa.h"
#include "cpu/lowering.h"
#include "cpu/pool_windows.h"
#include "ops/fused_quantized.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kMostSummedPixels = int64_t{1} << 23;

/// MaxPool of bytes and QuantizedAverage, over one or two axes.
class BytePool final : public Kernel {
 public:
  BytePool(const Operation& operation, const QuantizedKernels& kernels)
      : kernels_(kernels),
        operation_(operation),
        is_global_(!operation.has("kernel_shape")),
        operand_(fused::get_quantization(operation, fused::kOperand)),
        result_(fused::get_quantization(operation, fused::kResult)) {}

  std::string_view name() const override { return "byte_pool"; }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::ChannelsLast; }
  Layout output_layout(Inputs /*inputs*/) const override { return is_global_ ? Layout::Dense : Layout::ChannelsLast; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& x = inputs[0];
    if (x.rank() < 3 || x.rank() > 4 || x.size() == 0) return false;
    if (!result_) return true;
    if (element_count(spatial(x.shape)) > kMostSummedPixels) return false;
    if (!is_global_ && operation_.get_ints("kernel_shape").size() != x.rank() - 2) return false;
    const Shape map = window_of(x).output;
    outputs[0] = {fused::dtype_of(*result_), {x.shape[0], x.shape[1]}};
    if (operation_.get_bool("keepdims", true)) outputs[0].shape.append(map.begin(), map.end());
    return true;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const int64_t channels = inputs[0].shape[1];
    const bool is_signed = inputs[0].dtype == DType::Int8;
    const PoolWindows windows(window_of(inputs[0]), operation_.get_bool("count_include_pad"), inputs[0],
                              is_global_ ? channels : pixel_pitch(outputs[0]), threads);
    Workspace workspace;
    const auto averages = workspace.add<float>(result_ ? channels : 0, windows.threads());
    const auto run = [=, this](const Frame& frame) {
      windows.for_each([&](const PoolWindows::Inside& inside, int64_t offset, int thread) {
        const BytePatch patch{frame.input<uint8_t>(0) + inside.first,
                              inside.rows,
                              inside.row_step,
                              inside.columns,
                              inside.column_step,
                              channels,
                              is_signed};
        uint8_t* output = frame.output<uint8_t>() + offset;
        if (result_) {
          float* average = averages.in(frame.workspace, thread);
          kernels_.byte_patch_sum(patch, operand_->zero, operand_->scale, average);
          // A reciprocal would break ties in its own way.
          kernels_.floats->binary(BinaryOp::Div, average, 1, &inside.divisor, 0, average, channels);
          kernels_.quantize({average}, {output}, 1, channels, *result_);
        } else if (patch.rows == 0 || patch.columns == 0) {
          std::fill_n(output, channels, is_signed ? 0x80 : 0);
        } else {
          kernels_.byte_patch_max(patch, output);
        }
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  Window window_of(const Operand& x) const {
    const std::span<const int64_t> kernel = operation_.get_ints("kernel_shape");
    return resolve_window(operation_, spatial(x.shape),
                          is_global_ ? spatial(x.shape) : Shape(kernel.begin(), kernel.end()));
  }

  const QuantizedKernels& kernels_;
  Operation operation_;
  bool is_global_;
  std::optional<Quantization> operand_;  // like the next, only of an average
  std::optional<Quantization> result_;
};

}  // namespace

KernelPtr lower_byte_pool(const Node& node, const Lowering& lowering) {
  const bool is_max = node.operation.is("MaxPool") && node.outputs().size() == 1 && fused::is_bytes(node.input(0));
  if (!is_max && !fused::is(node.operation, fused::kQuantizedAverage)) return nullptr;
  return std::make_shared<BytePool>(node.operation, quantized_kernels(lowering.kernels));
}

}  // namespace tenspeed::cpu
