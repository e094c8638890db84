// Stands where PyTorch's libtorch_hip.so does. It prints all that HIP answers.
#include <hip/hip_runtime_api.h>
#include <stdio.h>

#include "workload.h"

int ncclAllToAll(const void* source, void* target, size_t count, int type, Comm comm, void* stream);

#define SHOW(call)                                                 \
  do {                                                             \
    const hipError_t result = (call);                              \
    printf("%s: %d, then %d\n", #call, result, hipGetLastError()); \
  } while (0)

static void use_hip(void) {
  hipStream_t stream = NULL;
  hipGraph_t graph = NULL;
  char byte = 0;
  SHOW(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  SHOW(hipEventRecord(NULL, stream));
  SHOW(hipStreamWaitEvent(stream, NULL, 0));
  SHOW(hipMemcpyWithStream(&byte, &byte, 1, hipMemcpyDeviceToHost, stream));
  SHOW(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  SHOW(hipStreamEndCapture(stream, &graph));
  SHOW(hipStreamSynchronize(stream));
  SHOW(hipDeviceSynchronize());
}

void train(void) {
  use_hip();
  run_workload(5);
  printf("after RCCL: %d\n", hipGetLastError());

  UniqueId id;
  Comm comm = NULL;
  check(ncclGetUniqueId(&id), "GetUniqueId");
  check(ncclCommInitRank(&comm, 2, id, 1), "CommInitRank");
  check(ncclAllToAll(NULL, NULL, 7, kFloat32, comm, NULL), "AllToAll");
  use_hip();
  fflush(stdout);
}
