#include <atomic>
#include <cstdint>

#include "instant.h"

extern "C" {

int ncclGetVersion(int* version) {
  *version = 23207;
  return 0;
}

int ncclCommInitRank(void** comm, int, ncclUniqueId, int) {
  static std::atomic<std::uintptr_t> made{0};
  *comm = reinterpret_cast<void*>(++made * 4096);
  return 0;
}

int ncclCommCount(void*, int* ranks) {
  *ranks = 8;
  return 0;
}

int ncclCommCuDevice(void*, int* device) {
  *device = 0;
  return 0;
}

int ncclAllReduce(const void*, void*, std::size_t, int, int, void*, void*) {
  return 0;
}

int ncclSend(const void*, std::size_t, int, int, void*, void*) {
  return 0;
}

int ncclGroupStart() {
  return 0;
}

int ncclGroupEnd() {
  return 0;
}
}
