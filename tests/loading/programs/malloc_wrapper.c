// A preload whose malloc calls dlsym before any constructor has run, as allocation profilers do.
#include <dlfcn.h>
#include <stdlib.h>

void* malloc(size_t size) {
  static void* (*real)(size_t);
  static int is_looking;
  if (real == NULL) {
    if (is_looking++) {
      abort();
    }
    real = dlsym(RTLD_NEXT, "malloc");
  }
  return real(size);
}
