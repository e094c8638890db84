"""Runs nccltap doctor, small PyTorch jobs and the examples on the GPUs here. One is enough.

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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from checks import Check
from example_runs import check_examples, unchecked
from jobs import OUT_OF_TIME, Setup
from scenario_runs import SCENARIO_NAMES, check_scenarios, try_sharing
from timed_commands import CommandError, Commands, OutOfTimeError

EXAMPLE_NAMES = ["ddp", "fsdp", "pipeline"]
WORDS = {
    "pass": "ok",
    "note": "note",
    "warn": "warning",
    "fail": "FAILED",
    "not_checked": "not checked",
}
DOCTOR_SHARE_OF_TIME = 0.15
RANKS_ON_A_SINGLE_GPU = 4
STEPS = 200
# Each call takes several of the GPU's turns, of milliseconds each.
STEPS_ON_A_SHARED_GPU = 12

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
    parser.add_argument("--scenarios", nargs="*", choices=SCENARIO_NAMES, default=SCENARIO_NAMES)
    parser.add_argument("--modes", default="events,poll,kernel,host", help="of timing, or none")
    parser.add_argument(
        "--ranks",
        metavar="N",
        type=functools.partial(at_least, 1),
        help=f"of each job (default: one for each GPU, or {RANKS_ON_A_SINGLE_GPU} on a single one)",
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        type=functools.partial(at_least, 4),
        help=f"of an example (default: {STEPS}, or {STEPS_ON_A_SHARED_GPU} on a shared GPU)",
    )
    for name, least, default, meaning in [
        ("--gpus", 1, 4, "the most GPUs for the jobs"),
        ("--rounds", 1, 2, "how often each example runs with and without the library"),
        ("--time-limit", 7, 400, "seconds for everything; one run gets a quarter"),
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


def run_jobs(
    commands: Commands, nccltap: Path, gpus: int, options: argparse.Namespace
) -> Iterator[list[Check]]:
    """Gives results as they come."""
    scenarios = list(dict.fromkeys(options.scenarios))
    examples = list(dict.fromkeys(options.examples))
    python = None
    if gpus > 0 and (scenarios or examples):
        python, torch_check = find_torch(commands)
        yield [torch_check]
    if python is None:
        reason = "there is no usable PyTorch" if gpus > 0 else "there is no usable GPU"
        yield [Check(name, "not_checked", reason) for name in scenarios]
        yield [check for name in examples for check in unchecked(name, reason)]
        return
    ranks = options.ranks or (gpus if gpus > 1 else RANKS_ON_A_SINGLE_GPU)
    setup = Setup(commands, nccltap, python, ranks, gpus)
    if setup.shares_gpu:
        setup, sharing = try_sharing(setup)
        yield [sharing]
    yield from check_scenarios(setup, scenarios, options.modes.lower().split(","))
    steps = options.steps or (STEPS_ON_A_SHARED_GPU if setup.shares_gpu else STEPS)
    yield check_examples(setup, examples, steps, options.rounds)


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

    gpus = doctor["gpus"][: min(options.gpus, options.ranks or options.gpus)]
    hardware = hardware_of(gpus)
    for more in run_jobs(commands, nccltap, len(gpus), options):
        for check in more:
            if check.status == "note" and check.figures:
                check.detail += f"; on {hardware}"
        text += show(more)
        checks += more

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
