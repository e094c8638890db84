"""Makes some calls and then none: first while it holds the GIL, and after a signal elsewhere."""

import ctypes
import signal
import sys
import threading
import time

import nccl

lock = threading.Lock()
is_held = threading.Event()


def note():
    nccl.stacks[sys._getframe(1).f_code.co_name] = nccl.stack_from(sys._getframe(1))
    nccl.save()


def hold_the_lock():
    with lock:
        note() or is_held.set() or lock.acquire()


def hold_the_gil():
    wanted = (ctypes.c_uint64 * 16)(1 << (signal.SIGUSR1 - 1))
    note() or ctypes.PyDLL(None).sigwait(wanted, ctypes.byref(ctypes.c_int()))


def send_heartbeats():
    while True:
        nccl.call_unnoted()
        time.sleep(0.3)


def wait_for_the_lock():
    note() or lock.acquire()


def train():
    for _ in range(2000):
        nccl.call_unnoted()
    hold_the_gil()
    threading.Thread(target=send_heartbeats).start()
    wait_for_the_lock()


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=hold_the_lock).start()
is_held.wait()
threading.Thread(target=train).start()
