"""Prints how many GPUs a job could use here, and the driver's CUDA version (12040 for 12.4).

It asks the driver, since nvidia-smi may be absent and ignores CUDA_VISIBLE_DEVICES.
"""

import ctypes

CUDA_SUCCESS = 0


def probe() -> tuple[int, int]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, 0
    gpus = ctypes.c_int(0)
    version = ctypes.c_int(0)
    if driver.cuInit(0) == CUDA_SUCCESS:
        driver.cuDeviceGetCount(ctypes.byref(gpus))
        driver.cuDriverGetVersion(ctypes.byref(version))
    return gpus.value, version.value


if __name__ == "__main__":
    print(*probe())
