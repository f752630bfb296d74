/* A library with the operator test.Scale: y = x * factor + offset, where the input `offset` is optional. */

#include <stdlib.h>

#include "api.h"

#define TRY(call)                   \
  do {                              \
    OrtStatus* failure = api->call; \
    if (failure) return failure;    \
  } while (0)

static const OrtApi* api;

static const char* name(const OrtCustomOp* op) { return "Scale"; }
static const char* provider(const OrtCustomOp* op) { return NULL; }
static size_t one(const OrtCustomOp* op) { return 1; }
static size_t two(const OrtCustomOp* op) { return 2; }
static OrtMemType memory(const OrtCustomOp* op, size_t index) { return OrtMemTypeDefault; }
static ONNXTensorElementDataType type(const OrtCustomOp* op, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}
static OrtCustomOpInputOutputCharacteristic need(const OrtCustomOp* op, size_t index) {
  return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
}

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* same_api, const OrtKernelInfo* info, void** kernel) {
  float factor;
  TRY(KernelInfoGetAttribute_float(info, "factor", &factor));
  *kernel = malloc(sizeof factor);
  *(float*)*kernel = factor;
  return NULL;
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  const OrtValue *input, *offset;
  OrtValue* output;
  OrtTensorTypeAndShapeInfo* info;
  int64_t shape[8];
  size_t rank, count;
  float zero = 0, *x, *y, *addend = &zero;
  TRY(KernelContext_GetInput(context, 0, &input));
  TRY(KernelContext_GetInput(context, 1, &offset));
  TRY(GetTensorTypeAndShape(input, &info));
  TRY(GetDimensionsCount(info, &rank));
  TRY(GetDimensions(info, shape, rank));
  TRY(GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);
  if (count == 0) return api->CreateStatus(ORT_INVALID_ARGUMENT, "Scale needs an element");
  TRY(KernelContext_GetOutput(context, 0, shape, rank, &output));
  TRY(GetTensorMutableData((OrtValue*)input, (void**)&x));
  TRY(GetTensorMutableData(output, (void**)&y));
  if (offset) TRY(GetTensorMutableData((OrtValue*)offset, (void**)&addend));
  for (size_t i = 0; i < count; ++i) y[i] = x[i] * *(float*)kernel + *addend;
  return NULL;
}

static const OrtCustomOp kScale = {.version = 16,
                                   .GetName = name,
                                   .GetExecutionProviderType = provider,
                                   .GetInputType = type,
                                   .GetInputTypeCount = two,
                                   .GetOutputType = type,
                                   .GetOutputTypeCount = one,
                                   .KernelDestroy = free,
                                   .GetInputCharacteristic = need,
                                   .GetOutputCharacteristic = need,
                                   .GetInputMemoryType = memory,
                                   .CreateKernelV2 = create,
                                   .KernelComputeV2 = compute};

OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static OrtCustomOpDomain* domain;
  api = base->GetApi(kScale.version);
  if (!domain) {
    TRY(CreateCustomOpDomain("test", &domain));
    TRY(CustomOpDomain_Add(domain, &kScale));
  }
  return api->AddCustomOpDomain(options, domain);
}
