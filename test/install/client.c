// Stands for a program that was built for ONNX Runtime: client MODEL [LIBRARY]. It prints whose library it got, and
// the model's result for {1, -2}. With BY_PATH it opens LIBRARY, as the bindings of other languages do.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi* api;

static void Check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static const OrtApiBase* Base(const char* library) {
#ifdef BY_PATH
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == NULL) exit(2);
  return ((const OrtApiBase* (*)(void))dlsym(handle, "OrtGetApiBase"))();
#else
  (void)library;
  return OrtGetApiBase();
#endif
}

int main(int count, char** arguments) {
  const OrtApiBase* base = Base(arguments[count - 1]);
  api = base != NULL ? base->GetApi(17) : NULL;
  if (api == NULL) {
    puts(base != NULL ? "no API" : "stand-in");
    return 0;
  }
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  OrtMemoryInfo* memory;
  OrtValue* x;
  OrtValue* y = NULL;
  float data[] = {1, -2};
  float* result;
  const int64_t extent = 2;
  const char* names[] = {"x", "y"};
  Check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
  Check(api->CreateSessionOptions(&options));
  Check(api->CreateSession(env, arguments[1], options, &session));
  Check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  Check(api->CreateTensorWithDataAsOrtValue(memory, data, sizeof(data), &extent, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                            &x));
  Check(api->Run(session, NULL, names, (const OrtValue* const*)&x, 1, names + 1, 1, &y));
  Check(api->GetTensorMutableData(y, (void**)&result));
  printf("%s\n%g %g\n", api->GetBuildInfoString(), result[0], result[1]);
  return 0;
}
