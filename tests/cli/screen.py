"""Reads what the program shows to people."""

import os
import pty
import re
import subprocess

from tests.cli.program import clean_environment, command

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def table_rows(text: str, title: str) -> list[dict[str, str]]:
    block = text.split(f"\n\n{title}\n")[1].split("\n\n")[0]
    lines = [re.split(r" {2,}", line.strip()) for line in block.splitlines()]
    headings, *rows = [cells for cells in lines if len(cells) > 1]
    return [dict(zip(headings, row, strict=True)) for row in rows]


def read_until_closed(terminal: int) -> bytes:
    shown = b""
    try:
        while chunk := os.read(terminal, 4096):
            shown += chunk
    except OSError:
        pass  # Linux ends a terminal's output with EIO.
    return shown


def on_terminal(*words, **variables):
    """What the command prints on a terminal, with plain line ends."""
    env = clean_environment(TERM="xterm", NO_COLOR="") | variables
    ours, theirs = pty.openpty()
    with subprocess.Popen(command(*words), stdout=theirs, env=env):
        os.close(theirs)
        shown = read_until_closed(ours).decode()
    os.close(ours)
    return shown.replace("\r\n", "\n")
