// Another tool's preload that replaces dlsym, as GPU-sharing layers do, and adds a name to it.
#include <dlfcn.h>
#include <string.h>

#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

void added_function(void) {}

void* dlsym(void* handle, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
  if (strcmp(name, "only_through_the_tool") == 0) {
    return added_function;
  }
  return real(handle, name);
}
