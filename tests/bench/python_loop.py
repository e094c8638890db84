"""usage: python_loop.py calls|borrowed|samples FOLDER_OF_STAND_INS SECONDS_OF_SAMPLES

A Python job on the stand-ins, 50 frames deep, that prints its own figures. It runs on Python 3.9.
"""

import ctypes
import json
import random
import re
import sys
import time
from pathlib import Path
from statistics import median

DEPTH = 50
MODE, FOLDER, SECONDS = sys.argv[1:]
LIBC = ctypes.CDLL(None)
ctypes.CDLL(f"{FOLDER}/libcuda.so.1", ctypes.RTLD_GLOBAL)
NCCL = ctypes.CDLL(f"{FOLDER}/libnccl.so.2")
COMM = ctypes.c_void_p()


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def nested(inner):
    """Each frame has a function and a file of its own, with a path as long as a package's."""
    for level in range(DEPTH - 2):
        path = f"/opt/venv/lib/python3.11/site-packages/package/models/layer_{level}.py"
        scope = {"inner": inner}
        exec(compile(f"def forward_{level}():\n    return inner()", path, "exec"), scope)
        inner = scope[f"forward_{level}"]
    return inner


def bursts():
    all_reduce, costs = NCCL.ncclAllReduce, []
    for _ in range(41):
        start = time.thread_time_ns()
        for _ in range(1000):
            all_reduce(None, None, 1024, 7, 0, COMM, None)
        costs.append((time.thread_time_ns() - start) / 1000)
        time.sleep(0.003)
    print(json.dumps({"ns_per_call": median(costs)}))


def backward():
    thread = ctypes.c_ulong()
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: bursts())
    LIBC.pthread_create(ctypes.byref(thread), None, body, None)
    LIBC.pthread_join(thread, None)


def samplers_use():
    """Its CPU time, and how often it has run."""
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text() == "nccltap-python\n":
            rests = re.search(
                r"^voluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text(), re.M
            )
            return int((task / "schedstat").read_text().split()[0]), int(rests[1])
    raise RuntimeError("there is no sampler")


def samples():
    """Each sample finds one of 2,000 lines, in 200 functions."""
    lines = "".join(f"    if line == {line}: sleep(0.005)\n" for line in range(10))
    scope = {"sleep": time.sleep}
    for number in range(200):
        exec(compile(f"def f{number}(line):\n{lines}", f"/job/part_{number}.py", "exec"), scope)
    start = time.monotonic_ns()
    while time.monotonic_ns() - start < int(SECONDS) * 1e9:
        NCCL.ncclAllReduce(None, None, 1024, 7, 0, COMM, None)
        for _ in range(100):
            scope[f"f{random.randrange(200)}"](random.randrange(10))
    (used, count), passed = samplers_use(), time.monotonic_ns() - start
    print(json.dumps({"share": used / passed, "rate": 1e9 * count / passed}))


NCCL.ncclCommInitRank(ctypes.byref(COMM), 8, UniqueId(), 0)
nested({"calls": bursts, "borrowed": backward, "samples": samples}[MODE])()
