"""A thread that Python did not start makes calls while the main thread waits in backward()."""

import ctypes
import sys
import threading

import nccl

LIBC = ctypes.CDLL(None)
waiting = []


def note_hook():
    nccl.stacks["hook"] = nccl.stack_from(sys._getframe(1)) + waiting[-1]
    nccl.save()


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def hook(_):
    # The main thread has let go of the GIL, so it is in its join.
    nccl.call()
    nccl.stacks[max(nccl.stacks)] += waiting[-1]
    if sys.argv[1:] == ["stalls"]:
        note_hook() or LIBC.pause()


def backward():
    thread = ctypes.c_ulong()
    sys.setswitchinterval(1000)
    ctypes.PyDLL(None).pthread_create(ctypes.byref(thread), None, hook, None)
    waiting.append(nccl.stack_from(sys._getframe())) or LIBC.pthread_join(thread, None)


def beside_backward():
    """A thread of Python's own has its own stack only."""
    thread = threading.Thread(target=nccl.call)
    thread.start()
    while thread.is_alive():
        LIBC.usleep(100_000)


backward()
backward()
beside_backward()
nccl.save()
