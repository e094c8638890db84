"""Seeded random sequences of calls, held against the simulator's log."""

import random
from collections import Counter, defaultdict

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import US

COLLECTIVES = [
    "AllReduce",
    "Reduce",
    "Broadcast",
    "Bcast",
    "AllGather",
    "ReduceScatter",
    "AlltoAll",
]
STREAMS = ["", "stream=a", "stream=b", "stream=per_thread"]
STATUSES_OF_STATE = {
    "done": ["ok"],
    "skipped": ["ok", "captured", "error"],
    "captured": ["captured"],
    "rejected": ["error"],
    "discarded": ["error"],
}


class ScriptWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = {}

    def script(self):
        lines = ["stream name=a", "stream name=b", *(self.new_comm(name) for name in "xyz")]
        steps = [self.call, self.group, self.compute, self.capture, self.renew_comm, self.thread]
        lines += [self.random.choices(steps, [10, 6, 3, 1, 1, 1])[0]() for _ in range(120)]
        return "\n".join([*lines, "sync"])

    def new_comm(self, name):
        size = self.sizes[name] = self.random.choice([1, 2, 3, 8])
        return f"init comm={name} size={size} rank={size - 1}"

    def renew_comm(self):
        name = self.random.choice("xyz")
        return (
            f"sync\n{self.random.choice(['destroy', 'abort'])} comm={name}\n{self.new_comm(name)}"
        )

    def call(self, stream=None, may_fail=True):
        comm = self.random.choice("xyz")
        size = self.sizes[comm]
        ops = COLLECTIVES + (["Send", "Recv"] * 2 if size > 1 else [])
        # Never its own rank, the last: NCCL launches part of a group before it refuses that peer.
        root = self.random.randrange(max(size - 1, 1))
        if may_fail and self.random.random() < 0.04:
            root = size
        return (
            f"{self.random.choice(ops)} comm={comm} count={self.random.choice([0, 1, 77, 30000])} "
            f"type={self.random.randrange(10)} redop={self.random.randrange(4)} "
            f"root={root} peer={root} {self.random.choice(STREAMS) if stream is None else stream}"
        )

    def group(self, depth=0):
        parts = [
            self.group(depth + 1) if depth < 2 and self.random.random() < 0.2 else self.call()
            for _ in range(self.random.randrange(5))
        ]
        return "\n".join(["group {", *parts, "}"])

    def compute(self):
        return f"kernel us={self.random.randrange(500)} {self.random.choice(STREAMS)}"

    def capture(self):
        call = self.call("stream=a", may_fail=False)
        return f"begin_capture stream=a\n{call}\nend_capture stream=a graph=g"

    def thread(self):
        return f"threads {{\n{self.call()}\nsync\n}}"


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(12))
def test_rows_are_the_log(tmp_path, seed):
    script = ScriptWriter(seed).script()
    job = Puppet(tmp_path / "traced", drift_ppm=30).play(script)
    assert job.said == Puppet(tmp_path / "plain", traced=False).play(script).said
    assert job.warnings == []
    job.check_no_harm()

    numbers = Counter()
    shares = defaultdict(list)
    for row, true in sorted(job.paired(), key=lambda pair: pair[0].id):
        assert row.status in STATUSES_OF_STATE[true.state], f"{row} {true}"
        if row.status == "error":
            assert row.seq is None
            continue
        counter = (row.comm, row.op, row.peer) if row.kind == "p2p" else row.comm
        assert row.seq == numbers[counter], row
        numbers[counter] += 1
        if true.state == "done":
            slack = row.uncertainty_ns + 5 * US
            assert row.gpu_start_ns - slack <= true.start_ns, f"{row} {true}"
            assert true.end_ns <= row.gpu_start_ns + row.gpu_dur_ns + slack, f"{row} {true}"
        if row.status == "ok":
            shares[row.launch].append(row)
    for rows in shares.values():
        assert {row.launch_ops for row in rows} == {len(rows)}
        assert sum(row.gpu_share_ns for row in rows) == rows[0].gpu_dur_ns
