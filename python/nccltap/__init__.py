"""Traces a job's NCCL calls, and says who hangs it or slows it."""

import importlib

__version__ = "0.1.0"

# Training jobs import this package, so each name's module is loaded only when it is used.
# Importing `typing` for this constant would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from nccltap.findings import report as report
    from nccltap.frames import load as load
    from nccltap.parquet import to_parquet as to_parquet
    from nccltap.program import Error as Error
    from nccltap.program import library_path as library_path
    from nccltap.queries import sql as sql
    from nccltap.ranges import flush as flush
    from nccltap.ranges import memory_snapshot as memory_snapshot
    from nccltap.ranges import pause as pause
    from nccltap.ranges import range as range
    from nccltap.ranges import resume as resume
    from nccltap.ranges import step as step

_MODULE_OF = {
    "Error": "program",
    "library_path": "program",
    "load": "frames",
    "report": "findings",
    **dict.fromkeys(("flush", "memory_snapshot", "pause", "range", "resume", "step"), "ranges"),
    "sql": "queries",
    "to_parquet": "parquet",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> "list[str]":
    return sorted({*globals(), *_MODULE_OF})
