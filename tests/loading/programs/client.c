// Code that is linked with NCCL. Each function returns the result of its last call.
#include "workload.h"

#pragma weak ncclAlltoAll

int workload(size_t count) {
  run_workload(count);
  return 0;
}

// The compiler turns the last call into a jump, so it seems to come from this function's caller.
int tail_group_end(size_t count) {
  check(ncclGroupStart(), "GroupStart");
  return ncclGroupEnd();
}

static Comm kept;

int connect_only(size_t count) {
  UniqueId id;
  check(ncclGetUniqueId(&id), "GetUniqueId");
  return ncclCommInitRank(&kept, 2, id, 1);
}

int tail_bcast(size_t count) {
  return ncclBcast(NULL, count, kFloat32, 0, kept, NULL);
}

int tail_destroy(size_t count) {
  return ncclCommDestroy(kept);
}

// As nccl-tests does.
int all_to_all_by_version(size_t count) {
  int version = 0;
  ncclGetVersion(&version);
  return version >= 22800 ? ncclAlltoAll(NULL, NULL, count, kFloat32, kept, NULL) : -1;
}

int all_to_all_by_address(size_t count) {
  return ncclAlltoAll != NULL ? ncclAlltoAll(NULL, NULL, count, kFloat32, kept, NULL) : -1;
}

__attribute__((destructor)) static void say_goodbye(void) {
  if (kept == NULL) {
    printf("client unloaded\n");
  }
}
