"""usage: no_gpu_job.py LIBRARY handle|global

Makes the calls that need no GPU to give a result, and prints each result with NCCL's text.
"""

import ctypes
import json
import sys


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def main(path, scope):
    nccl = ctypes.CDLL(path, ctypes.RTLD_GLOBAL if scope == "global" else ctypes.RTLD_LOCAL)
    if scope == "global":
        nccl = ctypes.CDLL(None)
    nccl.ncclGetLastError.restype = ctypes.c_char_p
    outcomes = []

    def call(name, *arguments):
        result = getattr(nccl, f"nccl{name}")(*arguments)
        text = nccl.ncclGetLastError(None).decode().strip() if result != 0 else ""
        outcomes.append({"call": name, "result": result, "text": text})

    version, unique_id, comm = ctypes.c_int(), UniqueId(), ctypes.c_void_p()
    float32, maximum = 7, 2
    call("GetVersion", ctypes.byref(version))
    call("GetUniqueId", ctypes.byref(unique_id))
    call("CommInitRank", ctypes.byref(comm), 4, unique_id, 3)
    call("AllReduce", None, None, ctypes.c_size_t(10), float32, maximum, None, None)
    call("Bcast", None, ctypes.c_size_t(20), float32, 1, None, None)
    call("Send", None, ctypes.c_size_t(30), float32, 2, None, None)
    call("GroupEnd")
    call("GroupStart")
    call("GroupEnd")
    call("CommAbort", None)
    has_all_to_all = hasattr(nccl, "ncclAlltoAll")
    print(json.dumps({"version": version.value, "all_to_all": has_all_to_all, "calls": outcomes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
