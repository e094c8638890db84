"""Finds and runs the compiled nccltap program, which does all the reading and analysis."""

from __future__ import annotations

import importlib
import os
import subprocess
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Iterable, Iterator, Mapping, Union

AnyPath = Union[str, "os.PathLike[str]"]
Paths = Union[AnyPath, Iterable[AnyPath]]

_LIBRARY = "lib/nccltap.so"


class Error(Exception):
    """The input or the request cannot be used. The message names the cause."""


def program_path() -> Path:
    named = os.environ.get("NCCLTAP_CLI")
    if named:
        if not (os.path.isfile(named) and os.access(named, os.X_OK)):
            raise Error(f"NCCLTAP_CLI names {named}, which is not a program")
        return Path(named).resolve()

    package = Path(__file__).resolve().parent
    in_wheel = package / "bin"
    in_checkout = package.parent.parent / "build/bin"
    for folder in (in_wheel, in_checkout, *map(Path, os.get_exec_path())):
        # The library tells the compiled program from this package's own entry point.
        program = Path(os.path.realpath(folder / "nccltap"))
        if os.path.isfile(program) and os.path.isfile(program.parent.parent / _LIBRARY):
            return program
    raise Error(
        "the compiled nccltap program was not found. Install this package with pip, "
        "put the program's folder on the PATH, or set NCCLTAP_CLI to the program"
    )


def library_path() -> Path:
    """The library to name in LD_PRELOAD."""
    return program_path().parent.parent / _LIBRARY


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{error}. Run: pip install 'nccltap[{extra}]'") from error


@contextmanager
def output_of(subcommand: str, paths: Paths, options: Mapping[str, object]) -> Iterator[IO[bytes]]:
    """Streams what the subcommand prints. Its failure is an Error, and its remarks a warning.

    An option whose value is None is left out, and one whose value is True is a bare flag.
    """
    command = [str(program_path()), subcommand, *_words_of(options), "--", *_names_of(paths)]
    with tempfile.TemporaryFile() as messages:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages
        ) as process:
            assert process.stdout is not None
            try:
                yield process.stdout
            except Exception:
                # Where the program gave up, that is the cause of whatever its reader then met.
                if not process.stdout.read(1):
                    _check(process.wait(), messages)
                raise
        _check(process.returncode, messages)
        remarks = _text_of(messages)
    if remarks:
        # Past contextlib and our own function, to its caller.
        warnings.warn(remarks, stacklevel=4)


def _words_of(options: Mapping[str, object]) -> list[str]:
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value is not None
    ]


def _names_of(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    return [os.path.expanduser(path) for path in several]


def _text_of(messages: IO[bytes]) -> str:
    messages.seek(0)
    return messages.read().decode(errors="replace").replace("nccltap: ", "", 1).strip()


def _check(status: int, messages: IO[bytes]) -> None:
    if status != 0:
        ending = f"died of signal {-status}" if status < 0 else f"ended with status {status}"
        raise Error(_text_of(messages) or f"the nccltap program {ending}") from None
