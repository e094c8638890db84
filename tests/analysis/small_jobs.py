"""Small parallel jobs under the real library on the simulated GPU, one process to a rank."""

import contextlib
import itertools
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass

from tests.support import tools
from tests.support.tracing import MS, Job, read_rows, wait_until


@dataclass(frozen=True)
class Shape:
    """Ranks are numbered by stage, then replica, then tensor shard."""

    tensor: int = 1
    data: int = 4
    pipeline: int = 1
    steps: int = 30
    layer_us: int = 4000

    @property
    def ranks(self):
        return self.tensor * self.data * self.pipeline

    def setup(self, rank):
        shard, replica = rank % self.tensor, rank // self.tensor % self.data
        stage = rank // (self.tensor * self.data)
        colors = {
            "tensor": rank // self.tensor,
            "data": stage * self.tensor + shard,
            "pipeline": replica * self.tensor + shard,
        }
        return [
            f"split comm={axis} color={color} key={rank}"
            for axis, color in colors.items()
            if getattr(self, axis) > 1
        ]

    def step(self, rank):
        """Each NCCL call follows a kernel, since that is where the simulator makes a rank late."""
        stage = rank // (self.tensor * self.data)
        lines = []

        def call(line, us=10):
            lines.extend([f"kernel us={us}", line])

        for source, target in ((stage - 1, stage + 1), (stage + 1, stage - 1)):
            if 0 <= source < self.pipeline:
                call(f"Recv comm=pipeline count=1024 peer={source}")
            # Later stages have more to do, which is no fault.
            lines.append(f"kernel us={self.layer_us * (2 + stage) // 2}")
            if self.tensor > 1:
                call("AllReduce comm=tensor count=1024")
            if 0 <= target < self.pipeline:
                call(f"Send comm=pipeline count=1024 peer={target}")
        if self.data > 1:
            call("AllReduce comm=data count=2048")
        return lines

    def launches(self, rank):
        return sum(not line.startswith("kernel") for line in self.step(rank))

    def script(self, rank):
        return [*self.setup(rank), f"repeat times={self.steps} {{", *self.step(rank), "sync", "}"]


class Ranks(Job):
    """`script(rank)` gives what each rank does once it has joined the communicator `world`."""

    def __init__(self, folder, count, script, **options):
        super().__init__(folder, gpus=count, **options)
        self.count = count
        self.script = script
        self.own_env = {}

    @classmethod
    def of(cls, folder, shape, **options):
        return cls(folder, shape.ranks, shape.script, **options)

    def puppet_for(self, name, lines):
        path = self.folder / name
        path.write_text("\n".join([f"load_id file={self.folder / 'id'}", *lines, ""]))
        return [tools.build_dir() / "bin/puppet", path]

    @contextlib.contextmanager
    def running(self, absent=()):
        subprocess.run(
            self.puppet_for("make-id", []), env=self.env | {"NCCL_TAP_LEVEL": "off"}, check=True
        )
        with contextlib.ExitStack() as stack:
            processes = {}
            for rank in sorted(set(range(self.count)) - set(absent)):
                join = [f"device number={rank}", f"init id= size={self.count} rank={rank}"]
                place = {"RANK": str(rank), "WORLD_SIZE": str(self.count)}
                processes[rank] = stack.enter_context(
                    subprocess.Popen(
                        self.puppet_for(f"rank{rank}", [*join, *self.script(rank)]),
                        env=self.env | place | self.own_env.get(rank, {}),
                        stdin=subprocess.PIPE,
                        stdout=subprocess.DEVNULL,
                    )
                )
                stack.callback(processes[rank].kill)
            yield processes

    def finish(self):
        with self.running() as processes:
            assert [each.wait(timeout=240) for each in processes.values()] == [0] * self.count
        return self

    def await_finding(self, kind, is_settled):
        """The first in which `is_settled(finding)`: ranks reach their last calls in turn."""
        seen = []

        def finding():
            if self.cli("report", self.out).returncode != 0:
                return None
            seen[:] = of_kind(self.report("--stall", "1"), kind)
            return next(filter(is_settled, seen), None)

        try:
            return wait_until(finding, f"a {kind}", timeout=60)
        except AssertionError as error:
            raise AssertionError(f"The last that were reported were {seen}") from error

    def await_hang(self, is_settled):
        return self.await_finding("hang", is_settled)

    def merged_calls(self):
        path = self.folder / "merged.csv"
        done = self.cli("export", self.out, "--format", "csv", "-o", path)
        assert done.returncode == 0, done.stderr
        return [row for row in read_rows(path) if row.kind in ("coll", "p2p")]


def of_kind(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def time_lost(ops, rank, start_ns, end_ns):
    """By the simulator's log: how much longer than usual the rank took between its launches."""
    own = sorted(
        (op for op in ops if op.global_rank == rank and op.start_ns), key=lambda op: op.start_ns
    )
    gaps = defaultdict(list)
    for before, op in itertools.pairwise(own):
        gap = op.start_ns - (before.launch_end_ns or op.start_ns)
        gaps[op.size, op.op, op.peer, op.count].append((op.start_ns, gap))
    lost = 0
    for alike in gaps.values():
        usual = statistics.median_low(gap for _, gap in alike) if len(alike) > 1 else 0
        lost += sum(max(gap - usual, 0) for time, gap in alike if start_ns <= time <= end_ns)
    return lost


def findings_of(job, report):
    """All but the delays that the log confirms: a busy test machine really does hold ranks up."""

    def really_happened(incident):
        time, delay = incident["time_ns"], incident["measures"]["delay_ns"]
        around = (time - delay - 20 * MS, time + 2 * delay + 20 * MS)
        return time_lost(job.log.ops, incident["ranks"][0], *around) >= delay / 2

    def really_slowed(slowdown):
        began, ended = slowdown["time_ns"], max(op.start_ns or 0 for op in job.log.ops)
        lost = [time_lost(job.log.ops, rank, began, ended) for rank in slowdown["ranks"]]
        return max(lost, default=0) >= slowdown["cost_share"] * (ended - began) / 2

    is_confirmed = {"incident": really_happened, "slowdown": really_slowed}
    return [
        (finding["kind"], finding["ranks"])
        for finding in report["findings"]
        if finding["kind"] not in is_confirmed or not is_confirmed[finding["kind"]](finding)
    ]
