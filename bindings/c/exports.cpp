// The symbols of libonnxruntime.so.

#include <string>

#include "boundary.h"

namespace {

OrtStatus* append_gpu(OrtSessionOptions* options, const char* provider, int device) {
  const std::string number = std::to_string(device);
  const char* key = "device_id";
  const char* value = number.c_str();
  return OrtGetApiBase()
      ->GetApi(ORT_API_VERSION)
      ->SessionOptionsAppendExecutionProvider(options, provider, &key, &value, 1);
}

}  // namespace

extern "C" {

const OrtApiBase* OrtGetApiBase() { return &tenspeed::c::api_base(); }

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int /*use_arena*/) {
  return OrtGetApiBase()
      ->GetApi(ORT_API_VERSION)
      ->SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options, int device_id) {
  return append_gpu(options, "CUDA", device_id);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* options, int device_id) {
  return append_gpu(options, "Tensorrt", device_id);
}
}
