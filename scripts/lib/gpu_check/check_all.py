"""Runs nccltap doctor, and the PyTorch examples with and without the library, on the GPUs here.

Exit status: 0 nothing failed; 1 a check failed; 2 there is no build or no GPU to check.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import json
import os
import shutil
import signal
import sys
import tarfile
import tempfile
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

from example_runs import OUT_OF_TIME, Setup, check_examples, unchecked
from example_verdicts import Check
from timed_commands import CommandError, Commands, OutOfTimeError

EXAMPLE_NAMES = ["ddp", "fsdp", "pipeline"]
WORDS = {
    "pass": "ok",
    "note": "note",
    "warn": "warning",
    "fail": "FAILED",
    "not_checked": "not checked",
}
DOCTOR_SHARE_OF_TIME = 0.2

# fully_shard is the newest thing that the examples use.
ASK_TORCH = """
import torch
from torch.distributed.fsdp import fully_shard
assert torch.distributed.is_nccl_available(), "it has no NCCL"
assert torch.cuda.is_available(), "it can use no GPU here"
print(torch.__version__)
"""


def at_least(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from {least}")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument(
        "-o",
        dest="output",
        metavar="DIR",
        type=Path,
        default=os.environ.get("OUT") or "nccltap-out-check",
        help="where the results go (default: $OUT, or nccltap-out-check)",
    )
    parser.add_argument("--examples", nargs="*", choices=EXAMPLE_NAMES, default=EXAMPLE_NAMES)
    parser.add_argument("--modes", default="events,poll,kernel,host", help="for the doctor")
    for name, least, default, meaning in [
        ("--gpus", 1, 4, "the most GPUs for the examples"),
        ("--steps", 4, 200, "of each run"),
        ("--rounds", 1, 2, "how often each example runs with and without the library"),
        ("--time-limit", 5, 285, "seconds for everything; one run gets a third"),
    ]:
        parser.add_argument(
            name,
            metavar="N",
            type=functools.partial(at_least, least),
            default=default,
            help=f"{meaning} (default: {default})",
        )
    return parser.parse_args()


def find_torch(commands: Commands) -> tuple[Path | None, Check]:
    """The first Python whose PyTorch can run the examples: the PATH's, or else the cache's."""
    cache = Path(os.environ["NCCLTAP_CACHE"])
    candidates = [shutil.which("python") or shutil.which("python3")]
    candidates += [str(python) for python in sorted(cache.glob("torch-*.*/bin/python"))]
    reasons = []
    for number, python in enumerate(filter(None, candidates), start=1):
        try:
            version = commands.run([python, "-c", ASK_TORCH], f"pytorch-{number}").split()[-1]
        except CommandError as error:
            reasons.append(f"{python} {error}")
        except OutOfTimeError:
            return None, Check("pytorch", "not_checked", OUT_OF_TIME)
        else:
            return Path(python), Check("pytorch", "pass", f"{version}, of {python}")
    detail = f"none can run the examples ({'; '.join(reasons)}). scripts/install-torch installs one"
    return None, Check("pytorch", "not_checked", detail)


def run_doctor(commands: Commands, nccltap: Path, options: argparse.Namespace) -> Any:
    limit = int(options.time_limit * DOCTOR_SHARE_OF_TIME)
    command: list[str | Path | int] = [nccltap, "doctor", "--json", "--modes", options.modes]
    command += ["--time-limit", limit]
    env = os.environ | {"NCCL_TAP_DIR": str(options.output).replace("%", "%%")}
    answer = commands.run(command, "doctor", env, statuses=(0, 1))
    (options.output / "doctor.json").write_text(answer)
    return json.loads(answer)


def run_examples(
    commands: Commands, nccltap: Path, ranks: int, options: argparse.Namespace
) -> list[Check]:
    checks, python = [], None
    if ranks > 0 and options.examples:
        python, torch_check = find_torch(commands)
        checks.append(torch_check)
    if python is None:
        reason = "there is no usable PyTorch" if ranks > 0 else "there is no usable GPU"
        return checks + [check for name in options.examples for check in unchecked(name, reason)]
    setup = Setup(commands, nccltap, python, ranks, options.steps)
    return checks + check_examples(setup, list(dict.fromkeys(options.examples)), options.rounds)


def show(checks: list[Check]) -> str:
    text = ""
    for check in checks:
        lead = f"{WORDS[check.status]:<12}{check.name:<26}"
        lines = textwrap.wrap(check.detail, 72, break_long_words=False, break_on_hyphens=False)
        text += lead + ("\n" + " " * len(lead)).join(lines) + "\n"
    print(text, end="", flush=True)
    return text


def hardware_of(gpus: list[Any]) -> str:
    counts = Counter(gpu["name"] for gpu in gpus)
    return ", ".join(f"{count} x {name}" for name, count in counts.items()) or "no GPU"


def check_all(commands: Commands, nccltap: Path, options: argparse.Namespace) -> int:
    doctor = run_doctor(commands, nccltap, options)
    checks = [Check(**check) for check in doctor["checks"]]
    text = show(checks)

    gpus = doctor["gpus"][: options.gpus]
    hardware = hardware_of(gpus)
    example_checks = run_examples(commands, nccltap, len(gpus), options)
    for check in example_checks:
        if check.status == "note":
            check.detail += f"; on {hardware}"
    text += show(example_checks)
    checks += example_checks

    counts = Counter(check.status for check in checks)
    verdict = (
        f"On {hardware}: {counts['fail']} failed, {counts['pass']} passed, "
        f"{counts['warn']} with a warning, {counts['not_checked']} not checked."
    )
    print(f"\n{verdict}\nThe results are in {options.output}.")
    (options.output / "summary.txt").write_text(f"{text}\n{verdict}\n", encoding="utf-8")
    summary = {"schema": 1, "verdict": verdict, "failed": counts["fail"], "gpus": gpus}
    summary["checks"] = [dataclasses.asdict(check) for check in checks]
    (options.output / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    if counts["fail"] > 0:
        return 1
    return 0 if gpus else 2


def check_and_keep_logs(nccltap: Path, options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as logs:
        try:
            return check_all(Commands(options.time_limit, Path(logs)), nccltap, options)
        finally:
            with tarfile.open(options.output / "logs.tar.gz", "w:gz", compresslevel=1) as archive:
                archive.add(logs, "logs")


def main() -> int:
    options = parse_options()
    options.output = options.output.resolve()
    nccltap = Path(os.environ["NCCLTAP_BUILD"]) / "bin/nccltap"
    # As an exception, so that the running command is ended too.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        if not nccltap.is_file():
            raise FileNotFoundError(f"{nccltap} is missing: build first, or set NCCLTAP_BUILD")
        options.output.mkdir(parents=True, exist_ok=True)
        return check_and_keep_logs(nccltap, options)
    except CommandError as error:
        print(f"gpu-check: nccltap doctor {error}", file=sys.stderr)
    except OSError as error:
        print(f"gpu-check: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
