"""Runs the nccltap program."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tests.support import tools

# Only a test that fails waits this long.
PATIENCE_S = 60


def command(*words: str | Path | int) -> list[str]:
    return [str(tools.cli()), *map(str, words)]


def clean_environment(**variables: str) -> dict[str, str]:
    ours = ("NCCL_TAP_", "SLURM_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | variables


def nccltap(
    *words: str | Path | int, status: int = 0, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Requires that exit status, and output that is valid UTF-8."""
    options.setdefault("env", clean_environment())
    options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(
        command(*words), stderr=subprocess.PIPE, encoding="utf-8", timeout=PATIENCE_S, **options
    )
    assert done.returncode == status, done.stderr
    return done


def refusal(*words: str | Path | int, **options: Any) -> str:
    """The message of a command that must end with status 2 and no result."""
    done = nccltap(*words, status=2, **options)
    assert not done.stdout
    assert done.stderr.startswith("nccltap: ")
    return done.stderr


def strict_json(text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def report_json(*words: str | Path | int, **options: Any) -> Any:
    return strict_json(nccltap("report", "--json", *words, **options).stdout)


def report_words(*words: str | Path | int) -> str:
    """The text report with all its tables, and its line breaks and padding as single spaces."""
    return " ".join(nccltap("report", "--tables", *words).stdout.split())


def page_data(run: Path) -> Any:
    """What the HTML report's scripts draw."""
    page = nccltap("report", run, "--html", "-").stdout
    return strict_json(page.split('type="application/json">')[1].split("</script>")[0])


def blame(report: Any) -> list[tuple[str, list[int]]]:
    return [(finding["kind"], finding["ranks"]) for finding in report["findings"]]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
