// An NCCL that prints its calls under the name COPY. Like the real one, it calls its own public
// functions through the dynamic linker. Unlike the simulator, it builds for any target.
#include "tiny_nccl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef COPY
#define COPY "A"
#endif

struct Communicator {
  const int* library;
  int size;
};

static int group_depth;

static int is_mine(Comm comm) {
  return comm != NULL && comm->library == &group_depth;
}

static int enqueue(const char* name, size_t count, Comm comm) {
  printf(COPY ": %s %zu at depth %d\n", name, count, group_depth);
  return is_mine(comm) ? 0 : kInvalidArgument;
}

int ncclGetVersion(int* version) {
  if (getenv("NCCL_DEBUG") != NULL) {
    fprintf(stderr, "host:1:1 [0] NCCL INFO version %d\n", 21801);
  }
  *version = 21801;
  return 0;
}

int pncclGetVersion(int* version) __attribute__((alias("ncclGetVersion")));

int ncclGetUniqueId(UniqueId* id) {
  memset(id, COPY[0], sizeof(*id));
  return 0;
}

int ncclCommInitRank(Comm* made, int size, UniqueId id, int rank) {
  printf(COPY ": CommInitRank %d of %d with id %c\n", rank, size, id.bytes[sizeof(id) - 1]);
  *made = malloc(sizeof(**made));
  **made = (struct Communicator){.library = &group_depth, .size = size};
  return 0;
}

int ncclCommDestroy(Comm comm) {
  printf(COPY ": CommDestroy\n");
  if (!is_mine(comm)) {
    return kInvalidArgument;
  }
  free(comm);
  return 0;
}

int ncclCommGetAsyncError(Comm comm, int* state) {
  *state = 0;
  return is_mine(comm) ? 0 : kInvalidArgument;
}

// A nested call from a function that the tracer does not wrap.
int ncclCommCount(Comm comm, int* size) {
  int state = 0;
  const int result = ncclCommGetAsyncError(comm, &state);
  *size = result == 0 ? comm->size : 0;
  return result;
}

int ncclGroupStart(void) {
  ++group_depth;
  return 0;
}

int ncclGroupEnd(void) {
  if (group_depth == 0) {
    return kInvalidUsage;
  }
  --group_depth;
  return 0;
}

int ncclAllReduce(const void* source, void* target, size_t count, int type, int redop, Comm comm,
                  void* stream) {
  return enqueue("AllReduce", count, comm);
}

int ncclBroadcast(const void* source, void* target, size_t count, int type, int root, Comm comm,
                  void* stream) {
  return enqueue("Broadcast", count, comm);
}

int ncclBcast(void* buffer, size_t count, int type, int root, Comm comm, void* stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

int ncclSend(const void* buffer, size_t count, int type, int peer, Comm comm, void* stream) {
  ncclGroupStart();
  const int result = enqueue("Send", count, comm);
  return ncclGroupEnd() != 0 ? kInvalidUsage : result;
}
