"""The shipped SQL, as statements for one engine."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterator

from nccltap.program import AnyPath, Error

ENGINES = ("duckdb", "spark")

# Each file of views/ is one SELECT, and may use those before it.
_RELATIONS = (
    *("arrivals", "clock_points", "clock_lines", "clock_choices"),
    *("waits", "rank_waits", "operation_waits"),
)
# These are small and read often, so they are computed once.
_STORED = ("clock_points", "clock_lines", "clock_choices")

_VIEW = "CREATE OR REPLACE TEMPORARY VIEW"
_TABLE = "CREATE OR REPLACE TEMPORARY TABLE"


def sql(folder: AnyPath, engine: str = "duckdb", *, scratch: AnyPath | None = None) -> list[str]:
    """Statements that define `calls`, `waits`, `rank_waits` and `operation_waits`, in that session.

    `folder` is where the engine finds what `nccltap parquet` wrote, as a path or a URL. Spark keeps
    three small tables in SCRATCH/_nccltap_clocks, and `scratch` is by default that same folder.
    """
    if engine == "duckdb":
        return list(_for_duckdb(_location(folder)))
    if engine == "spark":
        return list(_for_spark(_location(folder), _location(scratch or folder)))
    raise Error(f"there is no SQL for {engine}; there is for {' and '.join(ENGINES)}")


def _for_duckdb(folder: str) -> Iterator[str]:
    files = f"{folder}/node=*/*.parquet".replace("'", "''")
    yield f"{_VIEW} calls AS SELECT * FROM read_parquet('{files}')"
    for name in _RELATIONS:
        yield f"{_TABLE if name in _STORED else _VIEW} {name} AS\n{_query(name)}"


def _for_spark(folder: str, scratch: str) -> Iterator[str]:
    yield f"{_VIEW} calls USING parquet OPTIONS (path {_spark_text(folder)})"
    for name in _RELATIONS:
        if name in _STORED:
            # A cached table would keep its plan, and those built on it take minutes to analyse.
            place = _spark_text(f"{scratch}/_nccltap_clocks/{name}")
            yield f"INSERT OVERWRITE DIRECTORY {place} USING parquet\n{_query(name)}"
            yield f"{_VIEW} {name} USING parquet OPTIONS (path {place})"
        else:
            yield f"{_VIEW} {name} AS\n{_query(name)}"


def _location(folder: AnyPath) -> str:
    return os.path.expanduser(folder).rstrip("/")


def _spark_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _query(name: str) -> str:
    return (Path(__file__).parent / "views" / f"{name}.sql").read_text(encoding="utf-8").strip()
