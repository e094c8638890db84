"""The report, as Python values."""

from __future__ import annotations

import json
from typing import Any

from nccltap.program import Paths, output_of


def report(
    path: Paths, *, run: int | str | None = None, stall: float | None = None
) -> dict[str, Any]:
    """The object that `nccltap report --json` prints. Its "findings" are empty for a healthy run.

    `path` is a folder or a file, or several. `run` is a run's number or job name, by default the
    newest. An operation that is unfinished for more than `stall` seconds is a hang.
    """
    with output_of("report", path, {"json": True, "run": run, "stall": stall}) as output:
        result: dict[str, Any] = json.load(output)
    return result
