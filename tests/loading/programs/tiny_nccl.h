// As much of NCCL's interface as the tests of loading need.
#pragma once

#include <stddef.h>

typedef struct Communicator* Comm;

typedef struct {
  char bytes[128];
} UniqueId;

enum { kFloat32 = 7, kSum = 0, kInvalidArgument = 4, kInvalidUsage = 5 };

int ncclGetVersion(int* version);
int ncclGetUniqueId(UniqueId* id);
int ncclCommInitRank(Comm* made, int size, UniqueId id, int rank);
int ncclCommDestroy(Comm comm);
int ncclCommCount(Comm comm, int* size);
int ncclCommGetAsyncError(Comm comm, int* state);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclAllReduce(const void* source, void* target, size_t count, int type, int redop, Comm comm,
                  void* stream);
int ncclBroadcast(const void* source, void* target, size_t count, int type, int root, Comm comm,
                  void* stream);
int ncclBcast(void* buffer, size_t count, int type, int root, Comm comm, void* stream);
int ncclSend(const void* buffer, size_t count, int type, int peer, Comm comm, void* stream);

// This NCCL is too old to have it.
int ncclAlltoAll(const void* source, void* target, size_t count, int type, Comm comm, void* stream);
