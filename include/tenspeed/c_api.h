/* Tenspeed's C interface, which has ONNX Runtime's names and binary layout. Include one header or the other. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ORT_API_VERSION 32

#ifdef __cplusplus
/* A caller in C may pass any int. */
#define TENSPEED_INT : int
extern "C" {
#else
#define TENSPEED_INT
#endif

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMapTypeInfo OrtMapTypeInfo;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtOptionalTypeInfo OrtOptionalTypeInfo;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSequenceTypeInfo OrtSequenceTypeInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtShapeInferContext OrtShapeInferContext;
typedef struct OrtStatus OrtStatus;
typedef struct OrtSyncStream OrtSyncStream;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

/* clang-format off */
typedef enum OrtErrorCode TENSPEED_INT { ORT_OK, ORT_FAIL, ORT_INVALID_ARGUMENT, ORT_NO_SUCHFILE, ORT_NO_MODEL,
  ORT_ENGINE_ERROR, ORT_RUNTIME_EXCEPTION, ORT_INVALID_PROTOBUF, ORT_MODEL_LOADED, ORT_NOT_IMPLEMENTED,
  ORT_INVALID_GRAPH, ORT_EP_FAIL } OrtErrorCode;
typedef enum OrtLoggingLevel TENSPEED_INT { ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_INFO,
  ORT_LOGGING_LEVEL_WARNING, ORT_LOGGING_LEVEL_ERROR, ORT_LOGGING_LEVEL_FATAL } OrtLoggingLevel;
typedef enum ONNXTensorElementDataType TENSPEED_INT { ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0 }
  ONNXTensorElementDataType;
typedef enum ONNXType TENSPEED_INT { ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP,
  ONNX_TYPE_OPAQUE, ONNX_TYPE_SPARSETENSOR, ONNX_TYPE_OPTIONAL } ONNXType;
typedef enum GraphOptimizationLevel TENSPEED_INT { ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED,
  ORT_ENABLE_LAYOUT, ORT_ENABLE_ALL = 99 } GraphOptimizationLevel;
typedef enum ExecutionMode TENSPEED_INT { ORT_SEQUENTIAL, ORT_PARALLEL } ExecutionMode;
typedef enum OrtLanguageProjection TENSPEED_INT { ORT_PROJECTION_C, ORT_PROJECTION_CPLUSPLUS, ORT_PROJECTION_CSHARP,
  ORT_PROJECTION_PYTHON, ORT_PROJECTION_JAVA, ORT_PROJECTION_WINML, ORT_PROJECTION_NODEJS } OrtLanguageProjection;
typedef enum OrtAllocatorType TENSPEED_INT { OrtInvalidAllocator = -1, OrtDeviceAllocator, OrtArenaAllocator,
  OrtReadOnlyAllocator } OrtAllocatorType;
typedef enum OrtMemType TENSPEED_INT { OrtMemTypeCPUInput = -2, OrtMemTypeCPUOutput = -1, OrtMemTypeCPU = -1,
  OrtMemTypeDefault = 0 } OrtMemType;
typedef enum OrtDeviceMemoryType TENSPEED_INT { OrtDeviceMemoryType_DEFAULT, OrtDeviceMemoryType_HOST_ACCESSIBLE = 5 }
  OrtDeviceMemoryType;
typedef enum OrtMemoryInfoDeviceType TENSPEED_INT { OrtMemoryInfoDeviceType_CPU, OrtMemoryInfoDeviceType_GPU,
  OrtMemoryInfoDeviceType_FPGA, OrtMemoryInfoDeviceType_NPU } OrtMemoryInfoDeviceType;
typedef enum OrtHardwareDeviceType TENSPEED_INT { OrtHardwareDeviceType_CPU, OrtHardwareDeviceType_GPU,
  OrtHardwareDeviceType_NPU } OrtHardwareDeviceType;
typedef enum OrtExecutionProviderDevicePolicy TENSPEED_INT { OrtExecutionProviderDevicePolicy_DEFAULT,
  OrtExecutionProviderDevicePolicy_PREFER_CPU, OrtExecutionProviderDevicePolicy_PREFER_NPU,
  OrtExecutionProviderDevicePolicy_PREFER_GPU, OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE,
  OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY, OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER }
  OrtExecutionProviderDevicePolicy;
typedef enum OrtCudnnConvAlgoSearch TENSPEED_INT { OrtCudnnConvAlgoSearchExhaustive, OrtCudnnConvAlgoSearchHeuristic,
  OrtCudnnConvAlgoSearchDefault } OrtCudnnConvAlgoSearch;
typedef enum OrtCustomOpInputOutputCharacteristic TENSPEED_INT { INPUT_OUTPUT_REQUIRED, INPUT_OUTPUT_OPTIONAL,
  INPUT_OUTPUT_VARIADIC } OrtCustomOpInputOutputCharacteristic;
/* clang-format on */
#undef TENSPEED_INT

typedef void (*OrtLoggingFunction)(void* parameter, OrtLoggingLevel severity, const char* category, const char* log_id,
                                   const char* location, const char* message);
/* The status is null on success, and the callback's to release otherwise. */
typedef void (*RunAsyncCallbackFn)(void* user_data, OrtValue** outputs, size_t output_count, OrtStatus* status);

/* This and OrtCustomOp have grown. Their `version` is the ORT_API_VERSION whose members they have. */
struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator*, size_t bytes);
  void (*Free)(OrtAllocator*, void* block);
  const OrtMemoryInfo* (*Info)(const OrtAllocator*);
  void* (*Reserve)(OrtAllocator*, size_t bytes);
  OrtStatus* (*GetStats)(const OrtAllocator*, OrtKeyValuePairs**);
  void* (*AllocOnStream)(OrtAllocator*, size_t bytes, OrtSyncStream*);
  OrtStatus* (*Shrink)(OrtAllocator*);
};

/* Where a member and its V2 are both set, the second counts. */
struct OrtCustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void* kernel, OrtKernelContext*);
  void (*KernelDestroy)(void* kernel);
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void** kernel);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext*);
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp*, OrtShapeInferContext*);
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  size_t (*GetAliasMap)(int** inputs, int** outputs);
  void (*ReleaseAliasMap)(int* inputs, int* outputs);
};

typedef struct OrtCUDAProviderOptions {
  int device_id;
  OrtCudnnConvAlgoSearch cudnn_conv_algo_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
  OrtArenaCfg* default_memory_arena_cfg;
  int tunable_op_enable;
  int tunable_op_tuning_enable;
  int tunable_op_max_tuning_duration_ms;
} OrtCUDAProviderOptions;

typedef struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
} OrtEnvCreationOptions;

/* A null status is success. Any other is the caller's to release. */
struct OrtApi {
#define TENSPEED_SLOT(result, name, parameters) result(*name) parameters;
#define TENSPEED_REFUSED(name) OrtStatus* (*name)(void);
#define TENSPEED_EMPTY(name) const void* (*name)(void);
#include "tenspeed/c_api_slots.h"
};

typedef struct OrtApiBase {
  /* Null for a version above ORT_API_VERSION. */
  const OrtApi* (*GetApi)(uint32_t version);
  /* The release of ONNX Runtime whose interface this is. */
  const char* (*GetVersionString)(void);
} OrtApiBase;

const OrtApiBase* OrtGetApiBase(void);
OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions*, int use_arena);
OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions*, int device_id);
OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions*, int device_id);

#ifdef __cplusplus
}
#endif
