#include "collectors/health/nvml.h"

#include <dlfcn.h>

#include <string>

#include "collectors/gpu/driver_loading.h"

namespace nccltap::nvml {

Library open() {
  void* const handle = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Unavailable("there is no libnvidia-ml.so.1");
  }
  Library library;
  Result (*initialize)() = nullptr;
  gpu::Loader loader(handle, dlsym);
  loader.need(initialize, {"nvmlInit_v2"});
  // Looking for a UUID would wake the host's other GPUs, and fails if any of them is lost.
  loader.need(library.device_at, {"nvmlDeviceGetHandleByPciBusId_v2"});
  loader.want(library.clock_reasons, {"nvmlDeviceGetCurrentClocksEventReasons",
                                      "nvmlDeviceGetCurrentClocksThrottleReasons"});
  loader.want(library.clock, {"nvmlDeviceGetClockInfo"});
  loader.want(library.field_values, {"nvmlDeviceGetFieldValues"});
  loader.want(library.create_event_set, {"nvmlEventSetCreate"});
  loader.want(library.register_events, {"nvmlDeviceRegisterEvents"});
  loader.want(library.wait_for_event, {"nvmlEventSetWait_v2", "nvmlEventSetWait"});
  if (loader.missing != nullptr) {
    throw Unavailable(std::string("NVML lacks ") + loader.missing);
  }
  if (const Result result = initialize(); result != kSuccess) {
    throw Unavailable("NVML does not start: error " + std::to_string(result));
  }
  return library;
}

}  // namespace nccltap::nvml
