// Another tool's wrapper of a CUDA call that the tracer wraps too.
#include <dlfcn.h>

#include <cstdio>

extern "C" [[gnu::visibility("default")]] int cudaDeviceReset() {
  const int result = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "cudaDeviceReset"))();
  // Also keeps that from being a tail call.
  std::puts("the tool saw a reset");
  return result;
}
