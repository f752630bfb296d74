#include "cpu/lowering.h"
#include "cpu/strided_copy.h"
#include "ops/inference.h"

namespace tenspeed::cpu {
namespace {

class Concat final : public Kernel {
 public:
  Concat(const Kernels& kernels, int64_t axis) : kernels_(kernels), axis_(axis) {}

  std::string_view name() const override { return "concat"; }
  // Only for strings, which never reach a plan.
  bool may_decline() const override { return true; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::Any; }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }
  std::optional<size_t> concat_axis(Inputs inputs) const override {
    return resolve_axis(axis_, static_cast<int64_t>(inputs[0].rank()));
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    struct Part {
      size_t input;
      int64_t offset;
      StridedCopy copy;
    };
    const size_t axis = *concat_axis(inputs);
    const int64_t step = outputs[0].strides[axis] * static_cast<int64_t>(size_of(outputs[0].dtype));
    std::vector<Part> parts;
    int64_t offset = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].size() == 0) continue;
      parts.push_back({i, offset, StridedCopy(kernels_, inputs[i], outputs[0].strides, threads)});
      offset += inputs[i].shape[axis] * step;
    }
    return {[parts = std::move(parts)](const Frame& frame) {
      for (const Part& part : parts) {
        std::byte* place = frame.output<std::byte>() + part.offset;
        if (frame.inputs[part.input] != place) part.copy(frame.inputs[part.input], place);
      }
    }};
  }

 private:
  const Kernels& kernels_;
  int64_t axis_;
};

}  // namespace

KernelPtr lower_concat(const Node& node, const Lowering& lowering) {
  if (!node.operation.is("Concat") || !node.operation.has("axis")) return nullptr;
  return std::make_shared<Concat>(lowering.kernels, node.operation.get_int("axis"));
}

}  // namespace tenspeed::cpu
