// A program on ONNX Runtime's C++ wrappers, with operators of its own. It prints what the models in its folder give.

#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include <iostream>

namespace {

using Floats = Ort::Custom::Tensor<float>;

struct Scale {
  Scale(const OrtApi* /*api*/, const OrtKernelInfo* info)
      : factor(Ort::ConstKernelInfo(info).GetAttribute<float>("factor")) {}

  void Compute(const Floats& x, std::optional<const Floats*> offset, Floats& y) {
    float* out = y.Allocate(x.Shape());
    for (int64_t i = 0; i < x.NumberOfElement(); ++i) out[i] = x.Data()[i] * factor + (offset ? *(*offset)->Data() : 0);
  }

  float factor;
};

void print_run(const Ort::Env& env, const char* path, const Ort::SessionOptions& options) {
  Ort::Session session(env, path, options);
  const Ort::AllocatorWithDefaultOptions allocator;
  const auto input = session.GetInputNameAllocated(0, allocator);
  const auto output = session.GetOutputNameAllocated(0, allocator);
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::cout << session.GetModelMetadata().GetGraphNameAllocated(allocator).get() << ' ' << shape[0] << ':';

  shape[0] = 2;
  std::vector<float> x{1, 2, 3, 4, 5, 6};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  binding.BindInput(input.get(), Ort::Value::CreateTensor(memory, x.data(), x.size(), shape.data(), shape.size()));
  binding.BindOutput(output.get(), memory);
  session.Run(Ort::RunOptions(), binding);
  for (Ort::Value& y : binding.GetOutputValues()) {
    std::cout << ' ' << y.At<float>({0, 0}) << ' ' << y.GetTensorData<float>()[5] << '\n';
  }
}

}  // namespace

int main() {
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "wrapper");
  const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> scale(
      Ort::Custom::CreateLiteCustomOp<Scale>("Scale", "CPUExecutionProvider"));
  Ort::CustomOpDomain domain("test");
  domain.Add(scale.get());
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL).Add(domain);
  print_run(env, "product.onnx", options);
  print_run(env, "custom.onnx", options);
  try {
    print_run(env, "absent.onnx", options);
  } catch (const Ort::Exception& error) {
    std::cout << "code " << error.GetOrtErrorCode() << '\n';
  }
  std::cerr << Ort::GetBuildInfoString();
}
