// What PyTorch looks for once it has found NVML.
extern "C" {

int nvmlInit_v2();

int nvmlInit() {
  return nvmlInit_v2();
}

#define GPUSIM_NOT_SUPPORTED(name) \
  int name() {                     \
    return 3;                      \
  }

GPUSIM_NOT_SUPPORTED(nvmlDeviceGetComputeRunningProcesses)
GPUSIM_NOT_SUPPORTED(nvmlDeviceGetGpuFabricInfoV)
GPUSIM_NOT_SUPPORTED(nvmlDeviceGetHandleByIndex_v2)
GPUSIM_NOT_SUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
GPUSIM_NOT_SUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
GPUSIM_NOT_SUPPORTED(nvmlSystemGetCudaDriverVersion_v2)

}  // extern "C"
