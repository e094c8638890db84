"""The shipped SQL, as statements for one engine."""

from __future__ import annotations

import os
import re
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
    files = f"{_duckdb_pattern(folder)}/node=*/*.parquet".replace("'", "''")
    # As a partition, a folder above such as `step=100` would replace the column of that name.
    yield (
        f"{_VIEW} calls AS SELECT *, coalesce(host, '_') AS node\n"
        f"FROM read_parquet('{files}', hive_partitioning = false)"
    )
    for name in _RELATIONS:
        yield f"{_TABLE if name in _STORED else _VIEW} {name} AS\n{_query(name)}"


def _for_spark(folder: str, scratch: str) -> Iterator[str]:
    yield f"{_VIEW} calls USING parquet OPTIONS (path {_spark_text(_spark_pattern(folder))})"
    for name in _RELATIONS:
        if name in _STORED:
            # A cached table would keep its plan, and those built on it take minutes to analyse.
            place = f"{scratch}/_nccltap_clocks/{name}"
            yield f"INSERT OVERWRITE DIRECTORY {_spark_text(place)} USING parquet\n{_query(name)}"
            pattern = _spark_text(_spark_pattern(place))
            yield f"{_VIEW} {name} USING parquet OPTIONS (path {pattern})"
        else:
            yield f"{_VIEW} {name} AS\n{_query(name)}"


def _location(folder: AnyPath) -> str:
    return os.path.expanduser(folder).rstrip("/")


def _duckdb_pattern(path: str) -> str:
    """Both engines take every path that they read for a pattern."""
    if "\\" in path:
        raise Error(f"DuckDB takes the backslash in {path} for a slash: rename the folder")
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def _spark_pattern(path: str) -> str:
    return re.sub(r"[*?[\]{}\\]", r"\\\g<0>", path)


def _spark_text(text: str) -> str:
    # Spark expands ${NAME} before it parses.
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024") + "'"


def _query(name: str) -> str:
    return (Path(__file__).parent / "views" / f"{name}.sql").read_text(encoding="utf-8").strip()
