"""Writes a job's CSV files call by call, for situations that are hard to bring about for real."""

import json
import random
from collections import Counter

from tests.cli.made_up import MS, SECOND, US, write_csv
from tests.support.tracing import Job

EPOCH = 1_800_000_000 * SECOND
TRANSFER = 100 * US


class SketchedJob:
    """A communicator is the list of its global ranks. `now[rank]` is how far that GPU has come."""

    def __init__(self, folder, size, *comms, per_host=8):
        self.folder = folder
        self.world = list(range(size))
        self.per_host = per_host
        self.now = [SECOND] * size
        self.random = random.Random(1)
        self._rows = [[] for _ in self.world]
        self._seq = Counter()
        self._pauses = [[] for _ in self.world]
        for comm in comms or [self.world]:
            self.init(comm)

    def init(self, comm):
        for rank in comm:
            self.setup(comm, rank, "CommInitRank", 0, MS)

    def setup(self, comm, rank, op, start, duration=None, **cells):
        status = "ok" if duration else "calling"
        times = {"host_start_ns": EPOCH + start, "host_dur_ns": duration}
        self._add(rank, comm, {"kind": "setup", "op": op, "status": status} | times | cells)

    def call(self, comm, rank, start, end=None, status="ok", op="AllReduce", peer=None, **cells):
        counter = (str(comm), rank, peer, op if peer is not None else None)
        row = {
            "kind": "coll" if peer is None else "p2p",
            "op": op,
            "seq": self._seq[counter],
            "count": 1024,
            "dtype": "float32",
            "bytes": 4096,
            "peer": None if peer is None else comm.index(peer),
            "stream": "0x7",
            "launch": len(self._rows[rank]),
            "launch_ops": 1,
            "host_start_ns": EPOCH + start - 12 * US,
            "host_dur_ns": 10 * US,
            "launch_return_ns": EPOCH + start - 2 * US,
            "status": status,
        }
        self._seq[counter] += 1
        if status in ("ok", "running", "aborted"):
            row |= {"timing": "events", "gpu_start_ns": EPOCH + start, "uncertainty_ns": US}
        if status == "ok":
            row |= {"gpu_dur_ns": end - start, "gpu_share_ns": end - start}
        self._add(rank, comm, row | cells)

    def work(self, rank, length):
        self.now[rank] += int(length) + self.random.randrange(20 * US)

    def meet(self, comm, *, unseen=False, cells_of=lambda _: {}):
        end = max(self.now[rank] for rank in comm) + TRANSFER
        for rank in comm:
            if not unseen:
                self.call(comm, rank, self.now[rank], end, **cells_of(rank))
            self.now[rank] = end

    def transfer(self, source, target):
        end = max(self.now[source], self.now[target]) + TRANSFER
        self.call(self.world, source, self.now[source], end, op="Send", peer=target)
        self.call(self.world, target, self.now[target], end, op="Recv", peer=source)
        self.now[source] = self.now[target] = end

    def train(self, steps, comm=None):
        """Returns when the next step's collective is due."""
        for _ in range(steps):
            for rank in self.world:
                self.work(rank, 30 * MS)
            self.meet(comm or self.world)
        return self.now[0] + 30 * MS

    def wait_in_next(self, start, absent, status="running", comm=None):
        for rank in set(self.world) - set(absent):
            self.call(comm or self.world, rank, start, status=status)

    def fact(self, rank, name, value):
        self._add(rank, None, {"kind": "meta", "op": name, "info": value, "status": "ok"})

    def pause(self, ranks, start, end=None):
        """The calls that these ranks make in that time get no rows. By default it never ends."""
        for rank in ranks:
            self._pauses[rank].append((EPOCH + start, end and EPOCH + end))

    def cut(self, ranks, time):
        """Their files were copied at that time."""
        for rank in ranks:
            rows = self._rows[rank]
            rows[:] = [row for row in rows if row.get("host_start_ns", 0) < EPOCH + time]

    def report(self, heartbeat=None, *, stopped=(), exited=(), timing="events"):
        """`stopped` gives the ranks whose heartbeats end earlier. By default the job ended well."""
        if heartbeat is None:
            heartbeat, exited = max(self.now) + MS, self.world
        for rank in self.world:
            last = EPOCH + dict(stopped).get(rank, heartbeat)
            facts = {
                "nccltap_version": "0.1.0",
                "timing": timing,
                "start_ns": EPOCH,
                "heartbeat_ns": last,
                "timer_heartbeat_ns": last,
                "exited": int(rank in exited),
            }
            for name, value in facts.items():
                self.fact(rank, name, value)
            self._apply_pauses(rank, last)
            write_csv(self.folder / f"rank{rank}.csv", self._rows[rank])
        done = Job.cli("report", self.folder, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _apply_pauses(self, rank, heartbeat):
        pauses = [(start, end or heartbeat) for start, end in self._pauses[rank]]
        for start, end in pauses:
            self.fact(rank, "pause", f"{start} {end}")
        self._rows[rank] = [
            row
            for row in self._rows[rank]
            if row["kind"] in ("setup", "meta")
            or not any(start <= row["host_start_ns"] < end for start, end in pauses)
        ]

    def _add(self, rank, comm, cells):
        host, device = divmod(rank, self.per_host)
        row = {"id": len(self._rows[rank]), "rank": rank, "world_size": len(self.world)}
        row |= {"host": f"node{host}", "pid": 1000 + rank, "device": device}
        if comm:
            name = f"c{random.Random(str(comm)).getrandbits(64):016x}"
            row |= {"comm": name, "comm_rank": comm.index(rank), "comm_size": len(comm)}
        self._rows[rank].append(row | cells)
