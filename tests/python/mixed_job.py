"""A job with each case that the rules for wait and transfer tell apart."""

from tests.analysis.sketched_job import EPOCH, TRANSFER, SketchedJob
from tests.cli.made_up import MS, US

RANKS = 6
PER_HOST = 2
EVENS = [0, 2, 4]
# Its first host is not the world's.
UPPER = [3, 5]
TIMES = ("host_start_ns", "launch_return_ns", "gpu_start_ns")


class MixedJob(SketchedJob):
    """Host N's clock is N times `skew_ns` ahead, and gains N times `drift`."""

    def __init__(self, folder, skew_ns=0, drift=0.0):
        self.skew_ns = skew_ns
        self.drift = drift
        super().__init__(folder, RANKS, list(range(RANKS)), EVENS, UPPER, per_host=PER_HOST)

    def play(self, steps=24):
        """Writes the files, and returns the report."""
        for _ in range(steps):
            self.scatter_arrivals()
            self.meet(self.world)
            self.scatter_arrivals()
            for comm in (EVENS, UPPER):
                self.meet(comm, cells_of=lambda _: {"bytes": 64 << 20, "count": 16 << 20})
            for scene in (self.broadcast, self.fused_pair, self.all_to_all, self.ring, self.relay):
                self.scatter_arrivals()
                scene()
        for scene in (self.stalled_in_call, self.late_return, self.untimed, self.polled, self.tie):
            self.scatter_arrivals()
            scene()
        return self.report()

    def scatter_arrivals(self):
        """A third of a millisecond apart, in any order."""
        start = max(self.now) + 30 * MS
        for place, rank in enumerate(self.random.sample(self.world, RANKS)):
            self.now[rank] = start + place * 333 * US + self.random.randrange(US)

    def broadcast(self):
        """The root ends without waiting for the latest."""
        end = max(self.now) + TRANSFER
        for rank in self.world:
            own_end = self.now[0] + 500 * US if rank == 0 else end
            self.call(self.world, rank, self.now[rank], own_end, op="Broadcast", root=0)

    def fused_pair(self):
        self.launch_together(lambda _: [{"op": "AllGather"}, {"op": "AllGather"}])

    def all_to_all(self):
        calls = [{"op": op, "peer": peer} for peer in EVENS for op in ("Send", "Recv")]
        self.launch_together(lambda _: calls, EVENS)

    def ring(self):
        self.launch_together(
            lambda rank: [
                {"op": "Send", "peer": (rank + 1) % RANKS},
                {"op": "Recv", "peer": (rank - 1) % RANKS},
            ]
        )

    def relay(self):
        self.transfer(1, 4)
        self.work(4, MS)
        self.transfer(4, 1)

    def stalled_in_call(self):
        """Rank 1's start event fires early, and its call returns last of all."""
        self.now[0] += 5 * MS
        returned = {"launch_return_ns": EPOCH + self.now[0] + 50 * US}
        self.meet(self.world, cells_of=lambda rank: returned if rank == 1 else {})

    def late_return(self):
        """Rank 1's call returns after the others have ended."""
        end = max(self.now) + TRANSFER
        for rank in self.world:
            returned = {"launch_return_ns": EPOCH + end + MS} if rank == 1 else {}
            own_end = end + 2 * MS if rank == 1 else end
            self.call(self.world, rank, self.now[rank], own_end, **returned)

    def untimed(self):
        unknown = dict.fromkeys(["timing", "gpu_start_ns", "gpu_dur_ns", "gpu_share_ns"])
        self.meet(self.world, cells_of=lambda rank: unknown if rank == 3 else {})

    def polled(self):
        self.meet(self.world, cells_of=lambda _: {"timing": "poll", "uncertainty_ns": MS})

    def tie(self):
        self.now[4] = self.now[5] = max(self.now) + MS
        self.meet(self.world)

    def launch_together(self, calls_of, comm=None):
        comm = comm or self.world
        end = max(self.now[rank] for rank in comm) + TRANSFER
        for rank in comm:
            calls = calls_of(rank)
            shared = {"launch": len(self._rows[rank]), "launch_ops": len(calls)}
            shared["gpu_share_ns"] = (end - self.now[rank]) // len(calls)
            for call in calls:
                self.call(comm, rank, self.now[rank], end, **call, **shared)

    def _add(self, rank, comm, cells):
        host = rank // PER_HOST
        for name in TIMES:
            if cells.get(name):
                cells[name] += host * self.skew_ns + round(
                    host * self.drift * (cells[name] - EPOCH)
                )
        super()._add(rank, comm, cells)
