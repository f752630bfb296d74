/* usage: tour LIBRARY   Goes through the API on the models in the current folder, and prints what it is told. */

#include <dlfcn.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

#define OK(call) check(api->call, #call)
#define REFUSED(call) print_refusal(api->call, #call)
#define FLOAT ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
#define INT64 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
#define STRING ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING

static const OrtApi* api;
static OrtEnv* env;
static OrtAllocator* allocator;
static OrtMemoryInfo* memory;
static const char* const kX = "x";
static const char* const kY = "y";
static float six[] = {1, 2, 3, 4, 5, 6};

static void check(OrtStatus* status, const char* call) {
  if (!status) return;
  fprintf(stderr, "%s: %s\n", call, api->GetErrorMessage(status));
  exit(1);
}

static void print_refusal(OrtStatus* status, const char* call) {
  printf("%.*s gives the code %d\n", (int)strcspn(call, "("), call, status ? (int)api->GetErrorCode(status) : 0);
  api->ReleaseStatus(status);
}

static void print_and_free(char* text) {
  printf(" '%s'", text);
  OK(AllocatorFree(allocator, text));
}

static void print_type(OrtTypeInfo* info) {
  const OrtTensorTypeAndShapeInfo* tensor;
  const OrtSequenceTypeInfo* sequence;
  const OrtMapTypeInfo* map;
  OrtTypeInfo* inner = NULL;
  ONNXTensorElementDataType element;
  OK(CastTypeInfoToTensorInfo(info, &tensor));
  OK(CastTypeInfoToSequenceTypeInfo(info, &sequence));
  OK(CastTypeInfoToMapTypeInfo(info, &map));
  if (tensor) {
    int64_t sizes[4];
    const char* names[4];
    size_t rank;
    OK(GetTensorElementType(tensor, &element));
    OK(GetDimensionsCount(tensor, &rank));
    OK(GetDimensions(tensor, sizes, rank));
    OK(GetSymbolicDimensions(tensor, names, rank));
    printf(" tensor of %d", element);
    for (size_t i = 0; i < rank; ++i) printf(" [%ld%s]", (long)sizes[i], names[i]);
  } else if (sequence) {
    printf(" sequence of");
    OK(GetSequenceElementType(sequence, &inner));
  } else {
    OK(GetMapKeyType(map, &element));
    printf(" map from %d to", element);
    OK(GetMapValueType(map, &inner));
  }
  if (inner) print_type(inner);
  api->ReleaseTypeInfo(info);
}

static void print_tensor(OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info;
  ONNXTensorElementDataType element;
  size_t count, length, offsets[8];
  char text[64];
  void* data;
  OK(GetTensorTypeAndShape(value, &info));
  OK(GetTensorElementType(info, &element));
  OK(GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);
  if (element == STRING) {
    OK(GetStringTensorDataLength(value, &length));
    OK(GetStringTensorContent(value, text, length, offsets, count));
    offsets[count] = length;
    for (size_t i = 0; i < count; ++i) printf(" '%.*s'", (int)(offsets[i + 1] - offsets[i]), text + offsets[i]);
    return;
  }
  OK(GetTensorMutableData(value, &data));
  for (size_t i = 0; i < count; ++i) printf(" %g", element == FLOAT ? ((float*)data)[i] : ((int64_t*)data)[i]);
}

/* Releases it too. */
static void print_value(const char* label, OrtValue* value) {
  ONNXType kind;
  size_t count = 0;
  printf("%s (", label);
  OK(GetValueType(value, &kind));
  if (kind == ONNX_TYPE_TENSOR) print_tensor(value);
  if (kind != ONNX_TYPE_TENSOR) OK(GetValueCount(value, &count));
  for (size_t i = 0; i < count; ++i) {
    OrtValue* part;
    OK(GetValue(value, (int)i, allocator, &part));
    print_value("", part);
  }
  printf(*label ? " )\n" : " )");
  api->ReleaseValue(value);
}

static OrtValue* matrix(float* data, int64_t rows) {
  const int64_t shape[] = {rows, 3};
  OrtValue* value;
  OK(CreateTensorWithDataAsOrtValue(memory, data, rows * 3 * sizeof(float), shape, 2, FLOAT, &value));
  return value;
}

static OrtSessionOptions* new_options(void) {
  OrtSessionOptions* options;
  OK(CreateSessionOptions(&options));
  OK(SetIntraOpNumThreads(options, 2));
  return options;
}

/* Releases the options, and prints the ports. */
static OrtSession* load(const char* path, OrtSessionOptions* options) {
  OrtSession* session;
  OrtTypeInfo* type;
  size_t count;
  char* name;
  OK(CreateSession(env, path, options, &session));
  api->ReleaseSessionOptions(options);
  printf("%s has", path);
#define PRINT_PORTS(Role)                                     \
  OK(SessionGet##Role##Count(session, &count));               \
  for (size_t i = 0; i < count; ++i) {                        \
    OK(SessionGet##Role##Name(session, i, allocator, &name)); \
    OK(SessionGet##Role##TypeInfo(session, i, &type));        \
    printf("\n  " #Role);                                     \
    print_and_free(name);                                     \
    print_type(type);                                         \
  }
  PRINT_PORTS(Input)
  PRINT_PORTS(OverridableInitializer)
  PRINT_PORTS(Output)
  puts("");
  return session;
}

/* Releases the input. */
static void print_run(const char* label, OrtSession* session, OrtValue* x) {
  OrtValue* y = NULL;
  OK(Run(session, NULL, &kX, (const OrtValue* const*)&x, 1, &kY, 1, &y));
  api->ReleaseValue(x);
  print_value(label, y);
}

static void metadata(OrtSession* session) {
  OrtModelMetadata* about;
  char *text, **keys;
  int64_t version, count;
  OK(SessionGetModelMetadata(session, &about));
  OK(ModelMetadataGetVersion(about, &version));
  printf("metadata %ld", (long)version);
  OK(ModelMetadataGetProducerName(about, allocator, &text));
  print_and_free(text);
  OK(ModelMetadataGetGraphName(about, allocator, &text));
  print_and_free(text);
  OK(ModelMetadataGetCustomMetadataMapKeys(about, allocator, &keys, &count));
  for (int64_t i = 0; i < count; ++i) {
    OK(ModelMetadataLookupCustomMetadataMap(about, allocator, keys[i], &text));
    print_and_free(keys[i]);
    print_and_free(text);
  }
  OK(AllocatorFree(allocator, keys));
  OK(ModelMetadataLookupCustomMetadataMap(about, allocator, "absent", &text));
  printf(" %s\n", text ? text : "null");
  api->ReleaseModelMetadata(about);
}

static void on_finished(void* finished, OrtValue** outputs, size_t count, OrtStatus* status) {
  check(status, "the run in the background");
  sem_post(finished);
}

static void runs(OrtSession* session) {
  float own[6];
  const char* wrong_name = "z";
  OrtValue *x = matrix(six, 2), *y = matrix(own, 2);
  const OrtValue* const* inputs = (const OrtValue* const*)&x;
  OrtRunOptions* options;
  sem_t finished;
  print_run("product", session, matrix(six, 2));
  OK(Run(session, NULL, &kX, inputs, 1, &kY, 1, &y));
  printf("in the caller's memory %g %g\n", own[0], own[5]);
  api->ReleaseValue(y);
  y = NULL;

  REFUSED(Run(session, NULL, &wrong_name, inputs, 1, &kY, 1, &y));
  REFUSED(Run(session, NULL, &kX, inputs, 1, &wrong_name, 1, &y));
  OK(CreateRunOptions(&options));
  OK(RunOptionsSetTerminate(options));
  REFUSED(Run(session, options, &kX, inputs, 1, &kY, 1, &y));
  OK(RunOptionsUnsetTerminate(options));

  sem_init(&finished, 0, 0);
  OK(RunAsync(session, options, &kX, inputs, 1, &kY, 1, &y, on_finished, &finished));
  sem_wait(&finished);
  print_value("in the background", y);
  api->ReleaseRunOptions(options);
  api->ReleaseValue(x);
}

static void bindings(OrtSession* session) {
  float own[3] = {7, 8, 9};
  OrtValue *x = matrix(own, 1), **outputs;
  OrtIoBinding* binding;
  size_t count, *lengths;
  char* names;
  OK(CreateIoBinding(session, &binding));
  OK(BindInput(binding, kX, x));
  OK(BindOutputToDevice(binding, kY, memory));
  OK(RunWithBinding(session, NULL, binding));
  OK(GetBoundOutputNames(binding, allocator, &names, &lengths, &count));
  printf("%zu bound: %.*s\n", count, (int)lengths[0], names);
  OK(GetBoundOutputValues(binding, allocator, &outputs, &count));
  print_value("bound", outputs[0]);
  OK(AllocatorFree(allocator, outputs));
  OK(AllocatorFree(allocator, lengths));
  OK(AllocatorFree(allocator, names));
  api->ClearBoundOutputs(binding);
  OK(BindOutput(binding, kY, x));
  OK(RunWithBinding(session, NULL, binding));
  print_value("in place", x);
  api->ReleaseIoBinding(binding);
}

static void overrides(void) {
  static float weights[] = {-1, 0, 1};
  const int64_t size = 3;
  OrtSessionOptions* options = new_options();
  OrtSession* session;
  OrtValue* w;
  OK(CreateTensorWithDataAsOrtValue(memory, weights, sizeof weights, &size, 1, FLOAT, &w));
  OK(AddInitializer(options, "w", w));
  OK(AddFreeDimensionOverrideByName(options, "batch", 1));
  OK(SetSessionGraphOptimizationLevel(options, ORT_ENABLE_BASIC));
  session = load("product.onnx", options);
  print_run("other weights", session, matrix(six, 1));
  api->ReleaseSession(session);
  api->ReleaseValue(w);
}

static void strings(void) {
  const char* words[] = {"ab", "", "\xc3\xa9"};
  const int64_t size = 3;
  OrtSession* session = load("strings.onnx", new_options());
  OrtValue* x;
  OK(CreateTensorAsOrtValue(allocator, &size, 1, STRING, &x));
  OK(FillStringTensor(x, words, 3));
  OK(FillStringTensorElement(x, "c", 1));
  REFUSED(FillStringTensorElement(x, "d", 3));
  print_run("doubled", session, x);
  api->ReleaseSession(session);
}

static void containers(void) {
  int64_t keys[] = {7, 5}, size = 2;
  OrtValue *parts[] = {matrix(six, 1), matrix(six + 3, 1)}, *x;
  OrtSession* session = load("sequence.onnx", new_options());
  OK(CreateValue((const OrtValue* const*)parts, 2, ONNX_TYPE_SEQUENCE, &x));
  print_run("maps", session, x);
  api->ReleaseSession(session);
  for (int i = 0; i < 2; ++i) api->ReleaseValue(parts[i]);

  session = load("map.onnx", new_options());
  OK(CreateTensorWithDataAsOrtValue(memory, keys, sizeof keys, &size, 1, INT64, &parts[0]));
  OK(CreateTensorWithDataAsOrtValue(memory, six, sizeof six, &size, 1, FLOAT, &parts[1]));
  OK(CreateValue((const OrtValue* const*)parts, 2, ONNX_TYPE_MAP, &x));
  print_run("vector", session, x);
  api->ReleaseSession(session);
  for (int i = 0; i < 2; ++i) api->ReleaseValue(parts[i]);
}

static void custom_operators(void) {
  OrtSessionOptions* options = new_options();
  OrtSession* session;
  OK(RegisterCustomOpsLibrary_V2(options, "./custom_operators.so"));
  session = load("custom.onnx", options);
  print_run("scaled", session, matrix(six, 2));
  api->ReleaseSession(session);
}

static void refusals(void) {
  const int64_t too_many = 7;
  OrtSessionOptions* options = new_options();
  OrtSession* session;
  OrtValue* value;
  REFUSED(CreateSession(env, "absent.onnx", options, &session));
  REFUSED(CreateSessionFromArray(env, "not a model", 11, options, &session));
  REFUSED(CreateTensorWithDataAsOrtValue(memory, six, sizeof six, &too_many, 1, FLOAT, &value));
  REFUSED(SetSessionGraphOptimizationLevel(options, (GraphOptimizationLevel)50));
  api->ReleaseSessionOptions(options);
  api->ReleaseSession(NULL);
  api->ReleaseValue(NULL);
}

static void on_log(void* count, OrtLoggingLevel severity, const char* category, const char* id, const char* location,
                   const char* message) {
  *(int*)count += strcmp(id, "tour") == 0 && *message;
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  const OrtApiBase* base = ((const OrtApiBase* (*)(void))dlsym(library, "OrtGetApiBase"))();
  int messages = 0, count;
  char** providers;
  api = base->GetApi(ORT_API_VERSION);
  OK(CreateEnvWithCustomLogger(on_log, &messages, ORT_LOGGING_LEVEL_INFO, "tour", &env));
  OK(DisableTelemetryEvents(env));
  OK(GetAllocatorWithDefaultOptions(&allocator));
  OK(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  OK(GetAvailableProviders(&providers, &count));
  printf("the last provider is %s\n", providers[count - 1]);
  OK(ReleaseAvailableProviders(providers, count));

  OrtSession* session = load("product.onnx", new_options());
  metadata(session);
  runs(session);
  bindings(session);
  api->ReleaseSession(session);
  overrides();
  strings();
  containers();
  custom_operators();
  refusals();
  printf("the logger was %s\n", messages > 0 ? "called" : "left out");
  api->ReleaseMemoryInfo(memory);
  api->ReleaseEnv(env);
  return dlclose(library);
}
