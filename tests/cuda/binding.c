// Runs a model that squares its input, on tensors that lie on the GPU: into one of ours, and into one of the engine's.

#include <stdio.h>
#include <stdlib.h>

#include "tenspeed/c_api.h"

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env));
  check(api->CreateSessionOptions(&options));
  const OrtCUDAProviderOptions cuda = {.gpu_mem_limit = SIZE_MAX, .do_copy_in_default_stream = 1};
  check(api->SessionOptionsAppendExecutionProvider_CUDA(options, &cuda));
  check(api->CreateSession(env, arguments[1], options, &session));

  OrtMemoryInfo *host, *gpu;
  OrtAllocator* allocator;
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &host));
  check(api->CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &gpu));
  check(api->CreateAllocator(session, gpu, &allocator));
  float numbers[] = {1, 2, 3};
  const int64_t size = 3;
  const ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  OrtValue *on_host, *x, *y;
  void* pointer;
  check(api->CreateTensorWithDataAsOrtValue(host, numbers, sizeof numbers, &size, 1, type, &on_host));
  check(api->AllocatorAlloc(allocator, sizeof numbers, &pointer));
  check(api->CreateTensorWithDataAsOrtValue(gpu, pointer, sizeof numbers, &size, 1, type, &x));
  check(api->CreateTensorAsOrtValue(allocator, &size, 1, type, &y));
  check(api->CopyTensors(env, (const OrtValue* const*)&on_host, &x, NULL, 1));

  OrtIoBinding* binding;
  OrtAllocator* host_allocator;
  check(api->GetAllocatorWithDefaultOptions(&host_allocator));
  check(api->CreateIoBinding(session, &binding));
  check(api->BindInput(binding, "x", x));
  for (int is_ours = 1; is_ours >= 0; --is_ours) {
    check(is_ours ? api->BindOutput(binding, "y", y) : api->BindOutputToDevice(binding, "y", gpu));
    check(api->RunWithBinding(session, NULL, binding));
    OrtValue** outputs;
    size_t output_count;
    const OrtMemoryInfo* memory;
    const char* name;
    check(api->GetBoundOutputValues(binding, host_allocator, &outputs, &output_count));
    check(api->GetTensorMemoryInfo(outputs[0], &memory));
    check(api->MemoryInfoGetName(memory, &name));
    numbers[0] = 0;
    check(api->CopyTensors(env, (const OrtValue* const*)outputs, &on_host, NULL, 1));
    printf("%s %g %g %g\n", name, numbers[0], numbers[1], numbers[2]);
    api->ReleaseValue(outputs[0]);
    check(api->AllocatorFree(host_allocator, outputs));
  }
  api->ReleaseIoBinding(binding);
  api->ReleaseValue(y);
  api->ReleaseValue(x);
  check(api->AllocatorFree(allocator, pointer));
  api->ReleaseSession(session);
  return 0;
}
