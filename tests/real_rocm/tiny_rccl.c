// The tiny NCCL as an RCCL: it needs HIP, and makes an all-to-all of its own calls.
#include <hip/hip_runtime_api.h>

#include "tiny_nccl.h"

int ncclCommCuDevice(Comm comm, int* device) {
  *device = 0;
  return comm != NULL ? 0 : kInvalidArgument;
}

int ncclAllToAll(const void* source, void* target, size_t count, int type, Comm comm,
                 void* stream) {
  (void)target;
  (void)hipStreamWaitEvent(stream, NULL, 0);
  ncclGroupStart();
  ncclSend(source, count, type, 0, comm, stream);
  ncclSend(source, count, type, 1, comm, stream);
  return ncclGroupEnd();
}
