// Driver functions that PyTorch needs to find, for features that the simulated GPU does not have.
#include "core/api.h"

#define GPUSIM_UNSUPPORTED(name)                                           \
  extern "C" gpusim::Status name() {                                       \
    return gpusim::api_call(gpusim::Api::driver, GPUSIM_ENTRY,             \
                            [] { return gpusim::Status::not_supported; }); \
  }

GPUSIM_UNSUPPORTED(cuCtxFromGreenCtx)
GPUSIM_UNSUPPORTED(cuDevResourceGenerateDesc)
GPUSIM_UNSUPPORTED(cuDevSmResourceSplitByCount)
GPUSIM_UNSUPPORTED(cuDeviceGetDevResource)
GPUSIM_UNSUPPORTED(cuFuncGetAttribute)
GPUSIM_UNSUPPORTED(cuFuncSetAttribute)
GPUSIM_UNSUPPORTED(cuFuncSetCacheConfig)
GPUSIM_UNSUPPORTED(cuGreenCtxCreate)
GPUSIM_UNSUPPORTED(cuGreenCtxDestroy)
GPUSIM_UNSUPPORTED(cuGreenCtxStreamCreate)
GPUSIM_UNSUPPORTED(cuLaunchCooperativeKernel)
GPUSIM_UNSUPPORTED(cuLaunchKernelEx)
GPUSIM_UNSUPPORTED(cuLinkAddData_v2)
GPUSIM_UNSUPPORTED(cuLinkComplete)
GPUSIM_UNSUPPORTED(cuLinkCreate_v2)
GPUSIM_UNSUPPORTED(cuMemAddressFree)
GPUSIM_UNSUPPORTED(cuMemAddressReserve)
GPUSIM_UNSUPPORTED(cuMemCreate)
GPUSIM_UNSUPPORTED(cuMemExportToShareableHandle)
GPUSIM_UNSUPPORTED(cuMemGetAllocationGranularity)
GPUSIM_UNSUPPORTED(cuMemImportFromShareableHandle)
GPUSIM_UNSUPPORTED(cuMemMap)
GPUSIM_UNSUPPORTED(cuMemRelease)
GPUSIM_UNSUPPORTED(cuMemSetAccess)
GPUSIM_UNSUPPORTED(cuMemUnmap)
GPUSIM_UNSUPPORTED(cuMemsetD32Async)
GPUSIM_UNSUPPORTED(cuModuleLoad)
GPUSIM_UNSUPPORTED(cuMulticastAddDevice)
GPUSIM_UNSUPPORTED(cuMulticastBindMem)
GPUSIM_UNSUPPORTED(cuMulticastCreate)
GPUSIM_UNSUPPORTED(cuMulticastUnbind)
GPUSIM_UNSUPPORTED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
GPUSIM_UNSUPPORTED(cuPointerGetAttribute)
GPUSIM_UNSUPPORTED(cuStreamWriteValue32)
GPUSIM_UNSUPPORTED(cuTensorMapEncodeTiled)
