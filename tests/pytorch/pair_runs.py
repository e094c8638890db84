"""The jobs and faults that make up the pairs, and the folder that keeps their runs."""

import json
import random
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median

from tests.pytorch.launches import JOBS
from tests.support import tools
from tests.support.tracing import Job, on_private_network

RANKS = 4
# The first two set things up, and are no part of the truth.
STEPS = range(2, 26)
MID_RUN = 14
# Runs are repeated if the machine's stalls take half of the judge's tolerance. A stall counts
# twice: it adds to the truth, and hides a slow rank for as long as it lasts.
MOST_DISTURBANCE = 0.005
ATTEMPTS = 3
MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Workload:
    name: str
    # A function of jobs/models.py.
    way: str
    blocks: int
    # One rank's kernels in one step, and the network's time for 10⁶ bytes on the bus.
    work_ms: float
    ms_per_mb: float
    stages: int = 1
    # Whether ranks 0 and 1 have a communicator, and ranks 2 and 3 one like it.
    has_siblings: bool = False
    link_factor: float = 5

    def bound_by_communication(self, work_ms, ms_per_mb, link_factor=1.5):
        changes = {"work_ms": work_ms, "ms_per_mb": ms_per_mb, "link_factor": link_factor}
        return replace(self, name=f"{self.name}-comm", **changes)

    def stage(self, number):
        size = RANKS // self.stages
        return tuple(range(number * size, (number + 1) * size))


@dataclass(frozen=True)
class Fault:
    name: str
    # Factors on each rank's kernels.
    work: tuple = (1,) * RANKS
    # Each rank's work in each step is up to this part more or less.
    spread: float = 0
    loader_ms: tuple = (0,) * RANKS
    # The ranks between which transfers are slow.
    link: tuple = ()
    from_step: int = 0


HEALTHY = Fault("healthy")


@dataclass(frozen=True)
class Run:
    workload: Workload
    fault: Fault

    @property
    def name(self):
        return f"{self.workload.name}.{self.fault.name}"

    def plan(self):
        """What jobs/planned.py reads."""
        job, fault = self.workload, self.fault
        return {
            "way": job.way,
            "ranks": RANKS,
            "stages": job.stages,
            "blocks": job.blocks,
            "latency_us": 2000,
            "ms_per_mb": job.ms_per_mb,
            "work_ms": [
                [round(job.work_ms * factor * draw, 3) for draw in draws]
                for factor, draws in zip(fault.work, self._draws(), strict=True)
            ],
            "loader_ms": list(fault.loader_ms),
            "slow_group": f"rank={'+'.join(map(str, fault.link))},factor={job.link_factor}",
            "slow_group_from": fault.from_step if fault.link else None,
        }

    def _draws(self):
        """By rank and step. Each stage's mean is exactly 1, and each rank's only by chance."""
        chance, spread = random.Random(self.name), self.fault.spread
        for stage in map(self.workload.stage, range(self.workload.stages)):
            draws = [[chance.uniform(1 - spread, 1 + spread) for _ in STEPS] for _ in stage]
            mean = fmean(map(fmean, draws))
            for own in draws:
                yield [1] * STEPS.start + [draw / mean for draw in own]


@dataclass(frozen=True)
class Pair:
    workload: Workload
    fault: Fault
    # The kind of finding or loss that should carry the cost, with its cause and its ranks.
    kind: str
    cause: str | None = None
    ranks: tuple = ()
    mended: Fault = HEALTHY

    @property
    def faulty(self):
        return Run(self.workload, self.fault)

    @property
    def healthy(self):
        return Run(self.workload, self.mended)

    @property
    def name(self):
        return self.faulty.name


def _workloads():
    """Steps take about a second, so that a busy machine's delays are about 1% of them."""
    for workload, *changes in (
        (Workload("ddp3", "ddp_by_blocks", 3, 800, 12), 540, 72),
        (Workload("ddp30", "ddp_by_blocks", 30, 800, 2.4), 500, 7),
        (Workload("fsdp", "fsdp", 4, 800, 16), 400, 44),
        (Workload("hsdp", "hsdp", 4, 760, 24, has_siblings=True), 400, 64),
        (Workload("tensor", "tensor_and_data", 3, 720, 48, has_siblings=True), 900, 330, 4),
        (Workload("1f1b", "pipeline", 1, 440, 200, stages=4), 240, 1000),
        (Workload("1f1b-ddp", "pipeline_and_data", 1, 600, 20, 2, has_siblings=True), 360, 150),
        (Workload("moe", "experts", 4, 760, 4), 400, 28),
    ):
        yield workload
        yield workload.bound_by_communication(*changes)


def _pairs_of(job):
    if job.stages < RANKS:
        yield Pair(job, Fault("slow_gpu", work=(1, 1.2, 1, 1)), "straggler", "gpu_busy", (1,))
        loader = Fault("slow_loader", loader_ms=(0, 150, 0, 0))
        yield Pair(job, loader, "straggler", "cpu_late", (1,))
        two = Fault("two_slow", work=(1, 1.3, 1.25, 1))
        yield Pair(job, two, "straggler", "gpu_busy", (1, 2))
    else:
        # With no peer, a slow GPU is a heavy stage, which is mended by sharing its work out.
        shared = Fault("shared_out", work=(1.25,) * RANKS)
        slow = Fault("slow_gpu", work=(1, 1, 2, 1))
        yield Pair(job, slow, "heavy_stage", ranks=(2,), mended=shared)

    yield Pair(job, Fault("uneven_work", spread=0.4), "uneven_work")

    if job.stages > 1:
        last = job.stage(job.stages - 1)
        work = tuple(1.45 if rank in last else 1 - 0.45 / (job.stages - 1) for rank in range(RANKS))
        yield Pair(job, Fault("heavy_stage", work=work), "heavy_stage", ranks=last)

    if job.has_siblings:
        yield Pair(job, Fault("slow_link", link=(0, 1)), "slow_group", "slow_transfer", (0, 1))
    else:
        everyone = tuple(range(RANKS))
        link = Fault(
            "link_collapses", link=(1, 2) if job.stages > 1 else everyone, from_step=MID_RUN
        )
        yield Pair(job, link, "slowdown", "slow_transfer", everyone)


PAIRS = {pair.name: pair for workload in _workloads() for pair in _pairs_of(workload)}


def _batches(runs):
    """A workload's runs go side by side, so that the machine's load is no part of a difference."""
    batches = [[]]
    for workload in dict.fromkeys(run.workload for run in runs):
        own = [run for run in runs if run.workload == workload]
        if len(batches[-1]) + len(own) > MOST_AT_ONCE:
            batches.append([])
        batches[-1] += own
    return batches


class Store:
    """A folder for each run, with its plan, its journals and its own clock's readings."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()

    def journals(self, run):
        return self.folder / run.name / "out"

    def step_ends(self, run):
        """By rank 0's clock. In a pipeline, that rank begins and ends each step."""
        return json.loads((self.folder / run.name / "steps-0.json").read_text())

    def step_lengths(self, run, from_step=0):
        ends = self.step_ends(run)
        return [ends[step] - ends[step - 1] for step in STEPS if step >= from_step]

    def has(self, run):
        folder = self.folder / run.name
        if not (folder / "complete").exists():
            return False
        return json.loads((folder / "plan.json").read_text()) == run.plan()

    def disturbance(self, run):
        """How far steps that should be alike are from it, as a part of the step."""
        if run.fault.spread:
            return 0
        lengths = self.step_lengths(run)
        change = max(run.fault.from_step - STEPS.start, 0)
        parts = filter(None, (lengths[:change], lengths[change:]))
        return max(abs(fmean(part) / median(part) - 1) for part in parts)

    def fill(self, pairs):
        """Makes the runs that are not yet stored."""
        runs = dict.fromkeys(run for pair in pairs for run in (pair.healthy, pair.faulty))
        wanted = [run for run in runs if not self.has(run)]
        for _ in range(ATTEMPTS):
            if wanted:
                self._run(wanted)
            again = {run.workload for run in wanted if self.disturbance(run) > MOST_DISTURBANCE}
            wanted = [run for run in wanted if run.workload in again]

    def _run(self, runs):
        for run in runs:
            folder = self.folder / run.name
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / "plan.json").write_text(json.dumps(run.plan()))
        job = Job(self.folder, settings={"export": "none"}, env={"OMP_NUM_THREADS": 1}, log="")
        batches = [",".join(run.name for run in batch) for batch in _batches(runs)]
        command = [tools.torch_venv() / "bin/python", JOBS / "planned.py", *batches]
        job.run(*on_private_network(command), timeout=None)
        shutil.rmtree(job.truth)
