#include "runtime/transfer.h"

#include "runtime/device.h"

namespace tenspeed {
namespace {

class Transfer final : public Kernel {
 public:
  using Move = void (Stream::*)(void*, const void*, size_t);

  Transfer(std::string_view name, Move move) : name_(name), move_(move) {}

  std::string_view name() const override { return name_; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    outputs[0] = {inputs[0].dtype, inputs[0].shape};
    return true;
  }

  Launch prepare(Inputs inputs, Outputs /*outputs*/, int /*threads*/) const override {
    const size_t bytes = inputs[0].size() * size_of(inputs[0].dtype);
    if (inputs[0].known != nullptr && bytes <= Stream::kMostWrittenBytes) {
      return {.run = [bytes](const Frame& frame) { frame.stream->write(frame.outputs[0], frame.inputs[0], bytes); },
              .can_be_replayed = true};
    }
    return {[this, bytes](const Frame& frame) { (frame.stream->*move_)(frame.outputs[0], frame.inputs[0], bytes); }};
  }

 private:
  std::string_view name_;
  Move move_;
};

}  // namespace

KernelPtr upload_kernel() { return std::make_shared<Transfer>("upload", &Stream::upload); }
KernelPtr download_kernel() { return std::make_shared<Transfer>("download", &Stream::download); }
KernelPtr device_copy_kernel() { return std::make_shared<Transfer>("copy", &Stream::copy); }

}  // namespace tenspeed
