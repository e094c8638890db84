"""Writes the CSV files of a made-up job, whose right answers follow from its few parameters."""

import csv
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
GPU = "Made-up GPU"

HEADER = (
    "id,rank,world_size,host,pid,device,comm,comm_name,comm_rank,comm_size,kind,op,seq,replay,"
    "count,dtype,redop,root,peer,bytes,stream,thread,launch,launch_ops,host_start_ns,host_dur_ns,"
    "launch_return_ns,gpu_start_ns,gpu_dur_ns,gpu_share_ns,uncertainty_ns,algbw_gbs,busbw_gbs,"
    "timing,status,info,flags,algo,proto,step,range,stack"
)

COMPUTE_NS = 30 * MS
LARGE_BYTES = 64 << 20
SMALL_BYTES = 4096
SMALL_NS = 20 * US
PAIR_BYTES = 1 << 20
PAIR_NS = 100 * US

Row = dict[str, Any]


@dataclass
class Job:
    """Each step computes, then does a large and a small AllReduce on all ranks.

    With `pairs`, each even rank then sends to the next one, on a communicator of those two.
    """

    ranks: int = 4
    steps: int = 40
    ranks_per_host: int = 2
    transfer_ns: int = 3 * MS
    pairs: bool = False
    # This rank reaches each large AllReduce 20 ms after the others.
    straggler: int | None = None
    # After the last step the others wait a minute for this rank, and all are killed.
    absent: int | None = None
    # Each host's clock is this much ahead of the one before.
    skew_ns: int = 0
    # A later run has other communicator ids, and starts that many hours later.
    number: int = 1
    host_prefix: str = "node"
    comm_name: str = "world"
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def comm(self) -> str:
        return self.comm_of_group(0)

    @property
    def start_ns(self) -> int:
        return 1_800_000_000 * SECOND + self.number * 3600 * SECOND

    @property
    def ops(self) -> int:
        return self.ranks * self.steps * (3 if self.pairs else 2)

    def comm_of_group(self, group: int) -> str:
        return f"c{random.Random(f'{self.number} {group}').getrandbits(64):016x}"

    def write(self, folder: Path) -> Path:
        """Writes FOLDER/hostN/runN-rankN.csv for each rank, and returns the folder."""
        for rank, rows in enumerate(self.rows()):
            write_csv(self.file_of(folder, rank), rows)
        return folder

    def file_of(self, folder: Path, rank: int) -> Path:
        return folder / f"host{rank // self.ranks_per_host}/run{self.number}-rank{rank}.csv"

    def rows(self) -> list[list[Row]]:
        return _Recording(self).play()


class _Recording:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.rows: list[list[Row]] = [[] for _ in range(job.ranks)]
        self.jitter = random.Random(job.number)
        self.now = job.start_ns

    def play(self) -> list[list[Row]]:
        job = self.job
        for rank in range(job.ranks):
            self.set_up(rank)
        self.now += SECOND
        for step in range(job.steps):
            self.now += COMPUTE_NS
            self.all_reduce(2 * step, LARGE_BYTES, job.transfer_ns, job.straggler)
            self.all_reduce(2 * step + 1, SMALL_BYTES, SMALL_NS, None)
            if job.pairs:
                self.send_in_pairs(step)
        if job.absent is not None:
            self.hang()
        for rank in range(job.ranks):
            self.add_facts(rank)
        return self.rows

    def clock(self, rank: int, time_ns: int) -> int:
        return time_ns + rank // self.job.ranks_per_host * self.job.skew_ns

    def add(self, rank: int, **cells: Any) -> None:
        job = self.job
        host, device = divmod(rank, job.ranks_per_host)
        place = {"rank": rank, "world_size": job.ranks, "host": f"{job.host_prefix}{host}"}
        row = {"id": len(self.rows[rank]), "pid": 1000 + rank, "device": device, "status": "ok"}
        self.rows[rank].append(place | row | cells)

    def in_world(self, rank: int) -> Row:
        job = self.job
        named = {"comm": job.comm, "comm_name": job.comm_name}
        return named | {"comm_rank": rank, "comm_size": job.ranks}

    def in_pair(self, rank: int) -> Row:
        pair, member = divmod(rank, 2)
        named = {"comm": self.job.comm_of_group(1 + pair), "comm_name": "pair"}
        return named | {"comm_rank": member, "comm_size": 2}

    def set_up(self, rank: int) -> None:
        times = {"host_start_ns": self.clock(rank, self.now), "host_dur_ns": 800 * MS}
        self.add(rank, kind="setup", op="CommInitRank", **self.in_world(rank), **times)

    def launch(self, rank: int, size: int, arrival: int, end: int | None, **cells: Any) -> None:
        start = self.clock(rank, arrival)
        duration = None if end is None else end - arrival
        cells |= {"count": size // 4, "dtype": "float32", "bytes": size, "stream": "0x7"}
        cells |= {"thread": 1000 + rank, "launch": len(self.rows[rank]), "launch_ops": 1}
        cells |= {"host_start_ns": start - 12 * US, "host_dur_ns": 10 * US}
        cells |= {"launch_return_ns": start - 2 * US, "gpu_start_ns": start}
        cells |= {"gpu_dur_ns": duration, "gpu_share_ns": duration, "uncertainty_ns": US}
        self.add(rank, timing="events", status="running" if end is None else "ok", **cells)

    def all_reduce(self, seq: int, size: int, transfer_ns: int, late: int | None) -> None:
        arrivals = [
            self.now + 50 * US + self.jitter.randrange(10 * US) + (20 * MS if rank == late else 0)
            for rank in range(self.job.ranks)
        ]
        self.now = max(arrivals) + transfer_ns
        call = {"kind": "coll", "op": "AllReduce", "redop": "sum", "seq": seq}
        for rank, arrival in enumerate(arrivals):
            self.launch(rank, size, arrival, self.now, **call, **self.in_world(rank))

    def send_in_pairs(self, seq: int) -> None:
        arrival = self.now + 50 * US
        self.now = arrival + PAIR_NS
        for rank in range(self.job.ranks):
            op, peer = ("Recv", 0) if rank % 2 else ("Send", 1)
            call = {"kind": "p2p", "op": op, "peer": peer, "seq": seq}
            self.launch(rank, PAIR_BYTES, arrival, self.now, **call, **self.in_pair(rank))

    def hang(self) -> None:
        call = {"kind": "coll", "op": "AllReduce", "redop": "sum", "seq": 2 * self.job.steps}
        for rank in range(self.job.ranks):
            if rank != self.job.absent:
                arrival = self.now + COMPUTE_NS
                self.launch(rank, LARGE_BYTES, arrival, None, **call, **self.in_world(rank))
        self.now += 60 * SECOND

    def add_facts(self, rank: int) -> None:
        facts = {
            "gpu": GPU,
            "program": "train.py",
            "nccl_version": "2.27.3",
            "timing": "events",
            "start_ns": self.clock(rank, self.job.start_ns),
            "heartbeat_ns": self.clock(rank, self.now + MS),
            "timer_heartbeat_ns": self.clock(rank, self.now + MS),
            "exited": int(self.job.absent is None),
            "dropped": 0,
        }
        for name, value in (facts | self.job.facts).items():
            self.add(rank, kind="meta", op=name, info=value)


def write_csv(path: Path, rows: list[Row]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        columns = [*HEADER.split(","), *(name for row in rows for name in row)]
        writer = csv.DictWriter(file, list(dict.fromkeys(columns)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def with_fact(rows: list[Row], name: str, value: object) -> list[Row]:
    return [row | {"info": value} if row["op"] == name else row for row in rows]
