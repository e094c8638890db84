"""Calls NCCL through ctypes, and notes Python's own account of each call's stack."""

import ctypes
import itertools
import json
import os
import sys

LIBRARY = ctypes.CDLL("libnccl.so.2")
COMM = ctypes.c_void_p()
COUNTS = itertools.count(1)
stacks = {}


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def init():
    assert LIBRARY.ncclCommInitRank(ctypes.byref(COMM), 1, UniqueId(), 0) == 0


def stack_from(frame):
    frames = []
    while frame is not None:
        frames.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
        frame = frame.f_back
    return frames


def noted():
    """The count by which the call's row is known."""
    count = next(COUNTS)
    stacks[count] = stack_from(sys._getframe(1))
    return ctypes.c_size_t(count)


def call():
    return LIBRARY.ncclAllReduce(None, None, noted(), 7, 0, COMM, None)


def call_unnoted():
    return LIBRARY.ncclAllReduce(None, None, ctypes.c_size_t(0), 7, 0, COMM, None)


def save():
    with open(f"stacks-{os.getpid()}.json", "w") as file:
        json.dump(stacks, file)


init()
