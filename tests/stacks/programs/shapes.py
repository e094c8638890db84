"""Makes calls from every kind of frame."""

import asyncio
import atexit
import contextlib
import difflib
import os
import sys
import threading

import nccl
from nccl import call


def generators():
    def inner():
        yield call()
        call()

    def outer():
        yield from inner()
        try:
            yield call()
        except KeyError:
            yield call()

    list(outer())
    thrown = outer()
    next(thrown), next(thrown), thrown.throw(KeyError)
    sum(call() for _ in range(2))
    return [call() for _ in range(2)]


def coroutines():
    async def values():
        yield call()

    async def task():
        await asyncio.sleep(0)
        return [call() async for _ in values()]

    asyncio.run(task())


class Thing:
    def __init__(self):
        call()

    def __del__(self):
        call()

    def __getitem__(self, key):
        return call()

    @property
    def size(self):
        return call()


def specialised():
    """The interpreter rewrites code that runs often, and inlines some calls."""
    for _ in range(300):
        thing = Thing()
        thing[thing.size]


@contextlib.contextmanager
def around():
    call()
    yield
    call()


def through_c():
    with around():
        sorted(
            [1, 2],
            key=lambda _: call(),
        )


def recurse(depth):
    return recurse(depth - 1) if depth else call()


def run(source, path):
    exec(compile(source, path, "exec"), {"call": call})


def odd_names():
    for name in ("größe", "训练", "𐐨"):
        run(f"def {name}():\n    call()\n{name}()", f"/data/{name}, 'quoted'/a b.py")
    run("call()", "/data/\udcff.py")


def far_lines():
    gap = "\n" * 700
    run(f"call()\nx = [{'abs(1), ' * 400}]{gap}for _ in (1, 2):{gap} call()\ncall()", "far.py")


def made_again():
    """Each code object is freed before the next is made, and so has the same address."""
    for number in range(100):
        run("call()", f"/generated/{number:03}/module.py")
        run("\n" * number + "call()", "lines.py")
        run(f"def f{number:03}():\n    call()\nf{number:03}()", "names.py")


def in_threads():
    for depth in range(3):
        thread = threading.Thread(target=recurse, args=(depth,))
        thread.start()
        thread.join()


def on_every_line():
    def trace(frame, event, argument):
        if event == "line":
            call()
        return trace

    sys.settrace(trace)
    list(difflib.ndiff(["one", "two", "three"], ["ore", "tree", "emu"]))
    sys.settrace(None)


def in_a_child():
    if os.fork() == 0:
        files = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
        assert f"/proc/{os.getppid()}/mem" not in files
        nccl.stacks.clear()
        nccl.init()
        recurse(2)
        sys.exit()
    assert os.wait()[1] == 0


def with_other_descriptors():
    os.closerange(3, 100)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(open(__file__, "rb", buffering=0)) for _ in range(10)]
        recurse(1)
        assert [file.tell() for file in files] == [0] * 10


atexit.register(nccl.save)
atexit.register(call)
sys.setrecursionlimit(10_000)
for name in sys.argv[1:]:
    recurse(int(name)) if name.isdigit() else globals()[name]()
