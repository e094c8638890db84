"""Exits while daemon threads make calls, and a destructor makes one during the shutdown."""

import threading

import nccl


class Late:
    def __del__(self, call=nccl.LIBRARY.ncclAllReduce, comm=nccl.COMM):
        call(None, None, 0, 7, 0, comm, None)


def call_for_ever(depth):
    while depth == 0:
        nccl.call_unnoted()
        is_running.set()
    call_for_ever(depth - 1)


late = Late()
for depth in (0, 50, 400):
    is_running = threading.Event()
    threading.Thread(target=call_for_ever, args=(depth,), daemon=True).start()
    is_running.wait()
