"""Tells the preloaded library where in the program its calls come from.

Everything here does nothing where the library is not loaded.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import operator
import sys
from typing import Any, Callable, Mapping, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In the order of include/nccltap.h.
_CATEGORIES = (None, "forward", "backward", "optimizer", "communication", "memory", "data")
_UNKNOWN = -1
_LAST_STEP = 2**32 - 2


class _Api(ctypes.Structure):
    # Only `flush` waits, and so only it lets go of the interpreter's lock.
    _fields_ = (
        ("range_push", ctypes.PYFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int, ctypes.c_char_p)),
        ("range_pop", ctypes.PYFUNCTYPE(None)),
        ("step_begin", ctypes.PYFUNCTYPE(None, ctypes.c_int64)),
        ("step_end", ctypes.PYFUNCTYPE(None)),
        ("set_paused", ctypes.PYFUNCTYPE(None, ctypes.c_int)),
        ("flush", ctypes.CFUNCTYPE(None)),
        ("memory_snapshot", ctypes.PYFUNCTYPE(None, ctypes.c_int, *[ctypes.c_int64] * 3)),
    )


def _find_api() -> _Api | None:
    try:
        return _Api.in_dll(ctypes.CDLL(None), "nccltap_api_v1")
    except (OSError, TypeError, ValueError):
        return None


_api = _find_api()


def _live_api() -> _Api | None:
    """None also while torch.compile traces the caller, which cannot follow a call into C."""
    compiler = sys.modules.get("torch.compiler")
    is_compiling = getattr(compiler, "is_compiling", None)
    return None if is_compiling is not None and is_compiling() else _api


def _encode(text: object) -> bytes:
    return str(text).encode(errors="replace")


class range:
    """A named part of the program, as a context manager or a decorator.

    `category` is forward, backward, optimizer, communication, memory or data; without one it is
    that of the enclosing range. `metadata` and further keywords are shown in the trace.
    """

    def __init__(
        self,
        name: str,
        category: str | None = None,
        metadata: str | Mapping[str, object] | None = None,
        **more: object,
    ) -> None:
        if callable(name):
            raise TypeError('a range needs a name: write @nccltap.range("name")')
        if category not in _CATEGORIES:
            valid = ", ".join(filter(None, _CATEGORIES))
            raise ValueError(f"{category!r} is no category: use {valid}")
        # Showing a tensor waits for the GPU, which an untraced job should not pay for.
        self._arguments: tuple[bytes, int, bytes] | None = None
        if _live_api() is not None:
            text = _describe(metadata, more)
            self._arguments = (_encode(name), _CATEGORIES.index(category), _encode(text))

    def __enter__(self) -> None:
        if self._arguments is not None and (api := _live_api()) is not None:
            api.range_push(*self._arguments)

    def __exit__(self, *_exception: object) -> None:
        if self._arguments is not None and (api := _live_api()) is not None:
            api.range_pop()

    def __call__(self, function: _Function) -> _Function:
        yields = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in yields):
            raise TypeError("ranges nest by thread, so a generator or coroutine cannot be one")
        if _api is None:
            return function

        @functools.wraps(function)
        def in_range(*arguments: object, **keywords: object) -> object:
            if _live_api() is None:
                return function(*arguments, **keywords)
            with self:
                return function(*arguments, **keywords)

        return cast(_Function, in_range)


def _describe(metadata: str | Mapping[str, object] | None, more: Mapping[str, object]) -> str:
    if isinstance(metadata, Mapping):
        return _describe(None, {**metadata, **more})
    parts = [f"{key}={value}" for key, value in more.items()]
    return ", ".join(parts if metadata is None else [str(metadata), *parts])


class step:
    """Begins a step for all threads, with this number or the one after the last.

    It lasts until the next begins or, as a context manager, to the end of the block.
    """

    def __init__(self, number: int | None = None) -> None:
        if number is not None and not 0 <= operator.index(number) <= _LAST_STEP:
            raise ValueError(f"a step's number is from 0 to {_LAST_STEP}, not {number}")
        if (api := _live_api()) is not None:
            api.step_begin(_UNKNOWN if number is None else operator.index(number))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_exception: object) -> None:
        if (api := _live_api()) is not None:
            api.step_end()


def pause() -> None:
    """Until `resume`, this process's calls are numbered but not recorded."""
    if (api := _live_api()) is not None:
        api.set_paused(1)


def resume() -> None:
    if (api := _live_api()) is not None:
        api.set_paused(0)


def flush() -> None:
    """Waits, for at most two seconds, until the journal holds all that has happened."""
    if (api := _live_api()) is not None:
        api.flush()


def memory_snapshot(
    allocated: int | None = None,
    reserved: int | None = None,
    peak: int | None = None,
    *,
    device: int | None = None,
) -> None:
    """Records bytes of GPU memory. Without any, those of PyTorch's allocator, if it is in use."""
    if (api := _live_api()) is None:
        return
    values = (allocated, reserved, peak)
    # Never imports PyTorch, nor starts CUDA.
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        device = cuda.current_device() if device is None else device
        if values == (None, None, None):
            statistics = cuda.memory_stats(device)
            values = (
                statistics.get("allocated_bytes.all.current"),
                statistics.get("reserved_bytes.all.current"),
                statistics.get("allocated_bytes.all.peak"),
            )
    if values != (None, None, None):
        numbers = (_UNKNOWN if value is None else int(value) for value in (device, *values))
        api.memory_snapshot(*numbers)
