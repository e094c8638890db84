"""Runs the PyTorch examples with and without the library."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from example_verdicts import ASPECTS, Check, Run, judge
from timed_commands import CommandError, Commands, OutOfTimeError

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[2] / "examples"
OUT_OF_TIME = "gpu-check ran out of time; --time-limit gives it more"

# All ranks are on this machine, so NCCL needs no network.
_LOCAL_ONLY = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
}


def _environment() -> dict[str, str]:
    """With the library's default settings, and nothing of a surrounding job."""
    unwanted = ("NCCL_TAP_", "NCCL_COMM_ID", "TORCHELASTIC_", "CUDA_DEVICE_MAX_CONNECTIONS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return {"OMP_NUM_THREADS": "1"} | kept | _LOCAL_ONLY


@dataclass
class Setup:
    commands: Commands
    nccltap: Path
    python: Path
    ranks: int
    steps: int


@dataclass
class Example:
    name: str
    setup: Setup
    runs: list[Run] = field(default_factory=list)
    failure: Check | None = None

    def run_pair(self, number: int) -> None:
        """Alternates which goes first, so that warming up favours neither. May run out of time."""
        for is_traced in (False, True) if number % 2 == 1 else (True, False):
            if self.failure:
                return
            kind = "traced" if is_traced else "untraced"
            try:
                self.runs.append(self._run(f"{self.name}-{kind}-{number}", is_traced))
            except CommandError as error:
                self.failure = Check(f"{self.name}.{kind}", "fail", f"the {kind} run {error}")

    def checks(self) -> list[Check]:
        if self.failure:
            return [self.failure, *unchecked(self.name, "a run failed")]
        if len(self.runs) < 2:
            return unchecked(self.name, OUT_OF_TIME)
        return judge(self.name, self.runs, self.setup.steps)

    def _run(self, name: str, is_traced: bool) -> Run:
        setup = self.setup
        folder = setup.commands.logs / name
        folder.mkdir()
        traces = folder / "traces"
        command: list[str | Path | int] = [setup.python, "-B", HERE / "run_example.py"]
        command += [EXAMPLES / f"{self.name}.py", "--ranks", setup.ranks]
        command += ["--steps", setup.steps, "--folder", folder]
        env = _environment()
        if is_traced:
            command = [setup.nccltap, "run", "-o", str(traces).replace("%", "%%"), "--", *command]
        else:
            # The user's own LD_PRELOAD may hold the library.
            env["NCCL_TAP_LEVEL"] = "off"
        setup.commands.run(command, f"{name}/job", env)

        files = [folder / f"rank{rank}.json" for rank in range(setup.ranks)]
        ranks = [json.loads(file.read_text()) for file in files]
        run = Run([rank["weights"] for rank in ranks], max(rank["step_ns"] for rank in ranks))
        if is_traced:
            command = [setup.nccltap, "report", "--json", traces]
            run.report = json.loads(setup.commands.run(command, f"{name}/report"))
        return run


def unchecked(name: str, reason: str) -> list[Check]:
    return [Check(f"{name}.{aspect}", "not_checked", reason) for aspect in ASPECTS]


def check_examples(setup: Setup, names: list[str], rounds: int) -> list[Check]:
    examples = [Example(name, setup) for name in names]
    try:
        # Round by round, so that a slow machine loses repeats and not examples.
        for number in range(1, rounds + 1):
            for example in examples:
                example.run_pair(number)
    except OutOfTimeError:
        pass
    return [check for example in examples for check in example.checks()]
