// The calls that every test makes. Whoever includes this may define NCCL(name) to say how a
// function is reached.
#pragma once

#include <stdio.h>

#include "tiny_nccl.h"

#ifndef NCCL
#define NCCL(name) name
#endif

static void check(int result, const char* what) {
  if (result != 0) {
    printf("%s failed with %d\n", what, result);
  }
}

static void run_workload(size_t count) {
  UniqueId id;
  Comm comm = NULL;
  int size = 0;
  check(NCCL(ncclGetUniqueId)(&id), "GetUniqueId");
  check(NCCL(ncclCommInitRank)(&comm, 2, id, 1), "CommInitRank");
  check(NCCL(ncclCommCount)(comm, &size), "CommCount");
  check(NCCL(ncclAllReduce)(NULL, NULL, count, kFloat32, kSum, comm, NULL), "AllReduce");
  check(NCCL(ncclBcast)(NULL, count, kFloat32, 0, comm, NULL), "Bcast");
  check(NCCL(ncclGroupStart)(), "GroupStart");
  check(NCCL(ncclSend)(NULL, count, kFloat32, 0, comm, NULL), "Send");
  check(NCCL(ncclGroupEnd)(), "GroupEnd");
  check(NCCL(ncclCommDestroy)(comm), "CommDestroy");
}
