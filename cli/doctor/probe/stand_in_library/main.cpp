// The least of NCCL that the library will trace. On one GPU the real NCCL only copies, so it offers
// no work of known length. This AllReduce launches whatever its caller wants.
#include <cstddef>

#include "cli/doctor/probe/stand_in.h"
#include "collectors/calls/nccl_abi.h"

namespace {

using nccltap::nccl::Comm;
using nccltap::nccl::Result;

// The oldest NCCL that we support, so that nothing newer is expected of this one.
constexpr int kVersion = 21801;

// A handle need only be an address.
char only_communicator = 0;

Result answer(int* where, int value) {
  *where = value;
  return nccltap::nccl::kSuccess;
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) {
  return answer(version, kVersion);
}

Result ncclCommInitAll(Comm* comms, int ranks, const int* /*devices*/) {
  *comms = reinterpret_cast<Comm>(&only_communicator);
  return ranks == 1 ? nccltap::nccl::kSuccess : nccltap::nccl::kInvalidUsage;
}

Result ncclCommDestroy(Comm /*comm*/) {
  return nccltap::nccl::kSuccess;
}

Result ncclCommCount(Comm /*comm*/, int* ranks) {
  return answer(ranks, 1);
}

Result ncclCommUserRank(Comm /*comm*/, int* rank) {
  return answer(rank, 0);
}

Result ncclCommCuDevice(Comm /*comm*/, int* device) {
  return answer(device, 0);
}

Result ncclAllReduce(const void* work, void* /*target*/, std::size_t /*count*/, int /*type*/,
                     int /*operation*/, Comm /*comm*/, void* stream) {
  if (work != nullptr) {
    static_cast<const nccltap::probe::StandInWork*>(work)->launch(stream);
  }
  return nccltap::nccl::kSuccess;
}

}  // extern "C"
