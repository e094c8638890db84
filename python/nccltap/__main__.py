"""The nccltap command. It becomes the compiled program, but for the subcommands in Python."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from nccltap.program import Error, program_path

PYTHON_SUBCOMMANDS = ("parquet", "sql")
UNUSABLE = 2


def main() -> int:
    words = sys.argv[1:]
    # Python ignores these for its own sake, and the job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        if not words or words[0] not in PYTHON_SUBCOMMANDS:
            _become_program(words)
        # Only now, since every rank of a job may pass through the lines above.
        from nccltap import subcommands

        subcommands.run(words)
    except (Error, ImportError, OSError) as error:
        print(f"nccltap: {error}", file=sys.stderr)
        return UNUSABLE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _become_program(words: list[str]) -> NoReturn:
    program = program_path()
    os.execve(program, [str(program), *words], _inherited_environment())


def _inherited_environment() -> dict[bytes, bytes]:
    """Without the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environb)
    try:
        at_start = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return environment
    environment.pop(b"LC_CTYPE", None)
    for name, _, value in (entry.partition(b"=") for entry in at_start):
        if name == b"LC_CTYPE":
            environment[name] = value
    return environment


if __name__ == "__main__":
    sys.exit(main())
