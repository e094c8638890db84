"""The types of the CSV's columns."""

from __future__ import annotations

from typing import IO, Literal

ColumnType = Literal["integer", "real", "text"]

# Only a whole run gives these, so a node that is converted alone cannot have them.
ACROSS_RANKS = ("clock_offset_ns", "wait_ns", "transfer_ns", "last_rank")

# The CSV puts one more apostrophe before text that a spreadsheet would run. Group 1 is the rest.
GUARDED_TEXT = r"^'('*[-=+@\t\r])"

_INTEGERS = {
    *("id", "rank", "world_size", "pid", "device", "comm_rank", "comm_size", "seq", "replay"),
    *("count", "root", "peer", "bytes", "thread", "launch", "launch_ops", "step", "last_rank"),
    "stack",
}


def read_header(csv: IO[bytes]) -> dict[str, ColumnType]:
    """Takes the first line from the stream, and gives each column's type."""
    return {name: _type_of(name) for name in csv.readline().decode().strip().split(",")}


def _type_of(column: str) -> ColumnType:
    if column in _INTEGERS or column.endswith(("_ns", "_bytes")):
        return "integer"
    return "real" if column.endswith("_gbs") else "text"
