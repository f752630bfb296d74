/* Gives a row of numbers to a model with one float32 input, and prints its first output. */

#include <stdio.h>
#include <stdlib.h>
#include <tenspeed/c_api.h>

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: score MODEL NUMBER...\n", stderr);
    return 2;
  }
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSession* session;
  OrtAllocator* allocator;
  char *input_name, *output_name;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "score", &env));
  check(api->CreateSession(env, argv[1], NULL, &session));
  check(api->GetAllocatorWithDefaultOptions(&allocator));
  check(api->SessionGetInputName(session, 0, allocator, &input_name));
  check(api->SessionGetOutputName(session, 0, allocator, &output_name));

  const int64_t shape[] = {1, argc - 2};
  OrtValue *input, *output = NULL;
  float* numbers;
  check(api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->GetTensorMutableData(input, (void**)&numbers));
  for (int i = 2; i < argc; ++i) numbers[i - 2] = strtof(argv[i], NULL);
  check(api->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));

  size_t bytes;
  check(api->GetTensorSizeInBytes(output, &bytes));
  check(api->GetTensorMutableData(output, (void**)&numbers));
  for (size_t i = 0; i < bytes / sizeof(float); ++i) printf("%g\n", numbers[i]);

  api->ReleaseValue(output);
  api->ReleaseValue(input);
  allocator->Free(allocator, output_name);
  allocator->Free(allocator, input_name);
  api->ReleaseSession(session);
  api->ReleaseEnv(env);
  return 0;
}
