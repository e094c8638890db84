#include <dlfcn.h>

#include "collectors/gpu/driver_loading.h"
#include "collectors/program/launcher.h"

namespace nccltap::gpu {

std::optional<Driver> load_cuda(std::string& why_not) {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    const char* reason = dlerror();
    why_not = reason != nullptr ? reason : "libcuda.so.1 cannot be loaded";
    return std::nullopt;
  }
  // No `_ptsz` names: NCCL takes handle 0 for the legacy stream, and so must we.
  Driver driver{.name = "CUDA",
                .has_one_queue = variable("CUDA_DEVICE_MAX_CONNECTIONS") == "1",
                .has_nvml = true};
  Loader loader(library, dlsym);
  loader.need(driver.get_current, {"cuCtxGetCurrent"});
  loader.need(driver.is_capturing, {"cuStreamIsCapturing"});
  loader.need(driver.record, {"cuEventRecord"});
  loader.need(driver.set_current, {"cuCtxSetCurrent"});
  loader.need(driver.push_current, {"cuCtxPushCurrent_v2"});
  loader.need(driver.pop_current, {"cuCtxPopCurrent_v2"});
  loader.need(driver.current_device, {"cuCtxGetDevice"});
  loader.need(driver.create_event, {"cuEventCreate"});
  loader.need(driver.query, {"cuEventQuery"});
  loader.need(driver.elapsed, {"cuEventElapsedTime_v2", "cuEventElapsedTime"});
  loader.need(driver.create_stream, {"cuStreamCreate"});
  loader.need(driver.exchange_capture_mode, {"cuThreadExchangeStreamCaptureMode"});
  loader.want(driver.context_id, {"cuCtxGetId"});
  loader.want(driver.stream_context, {"cuStreamGetCtx"});
  loader.want(driver.stream_flags, {"cuStreamGetFlags"});
  loader.want(driver.capture_info, {"cuStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo"});
  loader.want(driver.primary_state, {"cuDevicePrimaryCtxGetState"});
  loader.want(driver.retain_primary, {"cuDevicePrimaryCtxRetain"});
  loader.want(driver.release_primary,
              {"cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"});
  loader.want(driver.device_name, {"cuDeviceGetName"});
  loader.want(driver.device_bus_id, {"cuDeviceGetPCIBusId"});
  loader.want(driver.device_uuid, {"cuDeviceGetUuid_v2", "cuDeviceGetUuid"});
  loader.want(driver.memory_info, {"cuMemGetInfo_v2"});
  loader.want(driver.version, {"cuDriverGetVersion"});
  loader.want(driver.error_name, {"cuGetErrorName"});
  // The job must not find our misses in its own dlerror().
  dlerror();

  if (loader.missing != nullptr) {
    why_not = std::string("libcuda.so.1 lacks ") + loader.missing;
    return std::nullopt;
  }
  return driver;
}

}  // namespace nccltap::gpu
