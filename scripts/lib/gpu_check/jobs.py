"""Runs a PyTorch script on several ranks, with or without the library."""

from __future__ import annotations

import csv
import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timed_commands import Commands

HERE = Path(__file__).resolve().parent
OUT_OF_TIME = "gpu-check ran out of time; --time-limit gives it more"
# So that it is we who notice a hang, and can say so.
_RANKS_OUTLAST_LIMIT_S = 5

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
    # Without NCCL's warnings, its errors name no cause.
    return {"OMP_NUM_THREADS": "1", "NCCL_DEBUG": "WARN"} | kept | _LOCAL_ONLY


@dataclass(frozen=True)
class Setup:
    commands: Commands
    nccltap: Path
    python: Path
    ranks: int
    gpus: int

    @property
    def shares_gpu(self) -> bool:
        return self.ranks > self.gpus

    def run(self, name: str, script: str, arguments: Sequence[Any], timing: str | None) -> Job:
        """The script is given its folder, then the arguments. Without `timing` it is untraced."""
        job = Job(self, name)
        job.folder.mkdir()
        seconds = math.ceil(self.commands.limit_for_one) + _RANKS_OUTLAST_LIMIT_S
        command: list[Any] = [self.python, "-B", HERE / "launch_ranks.py", "--folder", job.folder]
        command += ["--ranks", self.ranks, "--gpus", self.gpus, "--seconds", seconds]
        command += ["--", self.python, "-B", HERE / script, job.folder, *arguments]
        env = _environment()
        if timing:
            traces = str(job.traces).replace("%", "%%")
            command = [self.nccltap, "run", "--timing", timing, "-o", traces, "--", *command]
        else:
            # The user's own LD_PRELOAD may hold the library.
            env["NCCL_TAP_LEVEL"] = "off"
        self.commands.run(command, f"{name}/job", env)
        return job


@dataclass(frozen=True)
class Job:
    """What a run has left."""

    setup: Setup
    name: str

    @property
    def folder(self) -> Path:
        return self.setup.commands.logs / self.name

    @property
    def traces(self) -> Path:
        return self.folder / "traces"

    def results(self) -> list[Any]:
        """What each rank said of itself."""
        files = [self.folder / f"rank{rank}.json" for rank in range(self.setup.ranks)]
        return [json.loads(file.read_text()) for file in files]

    def report(self, *options: str | int) -> Any:
        command: list[Any] = [self.setup.nccltap, "report", "--json", *options, self.traces]
        return json.loads(self.setup.commands.run(command, f"{self.name}/report"))

    def rows(self) -> list[dict[str, str]]:
        rows: list[dict[str, str]] = []
        for file in sorted(self.traces.glob("*/*.csv")):
            with file.open(encoding="utf-8", newline="") as lines:
                rows += csv.DictReader(lines)
        return rows
