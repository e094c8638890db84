// Part of every library here, since what dlsym finds depends on who asks.
#include <dlfcn.h>

void* look_up(void* handle, const char* name) {
  // Not as a tail call, which would make our own caller the one who asks.
  void* volatile found = dlsym(handle, name);
  return found;
}
