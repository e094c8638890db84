// Functions that PyTorch and nccl-tests import, for features that the simulated NCCL does not have.
#include "nccl/nccl_call.h"

using namespace gpusim::nccl;

#define GPUSIM_UNSUPPORTED(name)                                                        \
  extern "C" Result name() {                                                            \
    return nccl_call(GPUSIM_ENTRY,                                                      \
                     [] { reject(Result::invalid_usage, #name " is not simulated"); }); \
  }

GPUSIM_UNSUPPORTED(ncclCommMemStats)
GPUSIM_UNSUPPORTED(ncclCommQueryProperties)
GPUSIM_UNSUPPORTED(ncclDevCommDestroy)
GPUSIM_UNSUPPORTED(ncclGetLsaMultimemDevicePointer)
GPUSIM_UNSUPPORTED(ncclGetMultimemDeviceLeInfo)
GPUSIM_UNSUPPORTED(ncclGetPeerDeviceLeInfo)
GPUSIM_UNSUPPORTED(ncclGetPeerDevicePointer)
GPUSIM_UNSUPPORTED(ncclSetEncryption)
