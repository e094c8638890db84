// Another tool's preload, called TOOL, that wraps NCCL and a function of the C library.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "tiny_nccl.h"

#ifndef TOOL
#define TOOL "tool 1"
#endif

static void* find_real(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  return found != NULL ? found : dlsym(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD), name);
}

#define REAL(name) ((__typeof__(name)*)find_real(#name))

int ncclAllReduce(const void* source, void* target, size_t count, int type, int redop, Comm comm,
                  void* stream) {
  printf(TOOL ": AllReduce\n");
  return REAL(ncclAllReduce)(source, target, count, type, redop, comm, stream);
}

int ncclBroadcast(const void* source, void* target, size_t count, int type, int root, Comm comm,
                  void* stream) {
  printf(TOOL ": Broadcast\n");
  return REAL(ncclBroadcast)(source, target, count, type, root, comm, stream);
}

int ncclAlltoAll(const void* source, void* target, size_t count, int type, Comm comm,
                 void* stream) {
  return kInvalidUsage;
}

pid_t getppid(void) {
  return REAL(getppid)();
}
