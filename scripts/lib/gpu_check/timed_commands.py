"""Runs commands within one time limit for all of them."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

# One hung command must leave time for the others.
COMMANDS_PER_LIMIT = 4


class CommandError(Exception):
    """A command crashed, hung or gave a bad exit status."""


class OutOfTimeError(Exception):
    """A command could not have all the time that it may need."""


class Commands:
    def __init__(self, time_limit: float, logs: Path) -> None:
        self.logs = logs
        self.limit_for_one = time_limit / COMMANDS_PER_LIMIT
        self._deadline = time.monotonic() + time_limit

    def run(
        self,
        command: Sequence[str | Path | int],
        name: str,
        env: Mapping[str, str] | None = None,
        statuses: Sequence[int] = (0,),
    ) -> str:
        """Returns the standard output. Both streams are kept among the logs, under that name."""
        limit = min(self.limit_for_one, self._deadline - time.monotonic())
        if limit <= 0:
            raise OutOfTimeError
        log, errors = self.logs / f"{name}.stdout", self.logs / f"{name}.stderr"
        try:
            status = _run_as_group([str(word) for word in command], env, log, errors, limit)
        except OSError as error:
            raise CommandError(f"cannot be started: {error}") from error
        except subprocess.TimeoutExpired as error:
            if limit < self.limit_for_one:
                raise OutOfTimeError from error
            raise CommandError(f"did not finish in {limit:.0f} s") from error
        if status not in statuses:
            raise CommandError(f"ended with status {status}{_cause_in(errors)}")
        return log.read_text(errors="replace")


def _cause_in(errors: Path) -> str:
    """A traceback is followed by the warnings of a process that did not clean up."""
    lines = errors.read_text(errors="replace").strip().splitlines()
    of_the_job = [line for line in lines if not line.startswith("nccltap:")]
    telling = [line for line in lines if "Error" in line] or of_the_job or lines
    return f": {telling[-1].strip()}" if telling else ""


def _run_as_group(
    command: list[str], env: Mapping[str, str] | None, log: Path, errors: Path, limit: float
) -> int:
    with log.open("w") as stdout, errors.open("w") as stderr:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        return process.wait(limit)
    finally:
        # No rank may stay on a GPU.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
