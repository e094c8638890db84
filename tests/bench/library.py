"""What the preloaded library costs, against a bare interposer in the same run."""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.bench.export import csv_speed
from tests.health.cluster import Host
from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import Job, library, on_private_network

ROUNDS = 15


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        too_low = self.at_least is not None and self.value < self.at_least
        return not too_high and not too_low

    def __str__(self) -> str:
        target = ""
        if self.at_most is not None:
            target = f"at most {self.at_most:,g}"
        elif self.at_least is not None:
            target = f"at least {self.at_least:,g}"
        verdict = "" if self.is_met else "MISSED"
        return f"{self.name:<52}{self.value:>12,.2f} {self.unit:<10}{target:<18}{verdict}".rstrip()


def call_loop(
    *arguments: str | int, preload: Path | None, out: Path, **settings: str | int
) -> dict[str, float]:
    env = os.environ | {f"NCCL_TAP_{name.upper()}": str(value) for name, value in settings.items()}
    env |= {"LD_PRELOAD": str(preload or ""), "NCCL_TAP_DIR": str(out), "NCCL_TAP_EXPORT": "none"}
    command = [tools.build_dir() / "bench/call_loop", *map(str, arguments)]
    return dict(
        json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
    )


def cost_per_call(folder: Path) -> Iterator[Figure]:
    cores = len(os.sched_getaffinity(0))
    bare = tools.build_dir() / "bench/libbare_interposer.so"
    variants: dict[str, tuple[int, Path | None, dict[str, str | int]]] = {
        "none": (1, None, {}),
        "bare": (1, bare, {}),
        "default": (1, library(), {}),
        "monotonic": (1, library(), {"clock": "monotonic"}),
        "unsampled": (1, library(), {"sample": 1 << 30}),
        "off": (1, library(), {"level": "off"}),
        "threads": (cores, library(), {}),
    }
    # In turns, and the best round of each counts. On a shared host, a neighbour on the core's other
    # hardware thread doubles all of these for seconds at a time.
    samples: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(ROUNDS):
        for name, (threads, preload, settings) in variants.items():
            result = call_loop("cost", threads, preload=preload, out=folder, **settings)
            samples[name].append(result["ns_per_call"])
    ns = {name: min(values) for name, values in samples.items()}
    typical = {name: median(values) for name, values in samples.items()}

    yield Figure("Bare interposer, with the stand-ins", ns["bare"], "ns")
    yield Figure("A timed call, above that", ns["default"] - ns["bare"], "ns", at_most=50)
    yield Figure("The same in the median round", typical["default"] - typical["bare"], "ns")
    yield Figure("The same without the cycle counter", ns["monotonic"] - ns["bare"], "ns", 100)
    yield Figure("A call that is not sampled, in all", ns["unsampled"] - ns["none"], "ns", 50)
    yield Figure("Level off", ns["off"] - ns["none"], "ns", at_most=5)
    yield Figure(
        f"{cores} threads at once, against one", ns["threads"] / ns["default"], "times", 1.2
    )


def cost_per_runtime_call(folder: Path) -> Iterator[Figure]:
    bare = tools.build_dir() / "bench/libbare_interposer.so"
    variants = {"bare": (0, bare), "dormant": (0, library()), "tracing": (1, library())}
    rounds = [
        {
            name: call_loop("runtime", uses_nccl, preload=preload, out=folder)
            for name, (uses_nccl, preload) in variants.items()
        }
        for _ in range(ROUNDS)
    ]

    def best(name: str, call: str) -> float:
        return min(results[name][call] for results in rounds)

    for name, limit in (("dormant", 15), ("tracing", 40)):
        for call in rounds[0][name]:
            cost = best(name, call) - best("bare", call)
            yield Figure(f"The runtime's {call}, {name}, above bare", cost, "ns", at_most=limit)


def sustained_rate(folder: Path) -> Iterator[Figure]:
    rate, calls = 525_000, 5_000_000
    seconds = call_loop("pace", rate, calls, preload=library(), out=folder)["seconds"]
    coverage = json.loads(Job.cli("report", folder, "--json").stdout)["coverage"]
    yield Figure("Sustained timed calls", coverage["timed"] / seconds, "a second", at_least=500_000)
    yield Figure(
        "Of those calls, dropped or untimed", calls - coverage["timed"], "calls", at_most=0
    )


def background_cpu(folder: Path) -> Iterator[Figure]:
    def share(rate: int, timing: str) -> float:
        result = call_loop("pace", rate, 8000, preload=library(), out=folder, timing=timing)
        return 100 * result["background_share"]

    unit = "% of core"
    yield Figure("Background CPU, idle", share(0, "events"), unit, at_most=0.3)
    yield Figure("Background CPU, 1,000 calls a second", share(1000, "events"), unit, at_most=1)
    yield Figure("Background CPU with poll, 1,000 calls a second", share(1000, "poll"), unit)


def health_cpu(folder: Path) -> Iterator[Figure]:
    """These are ordinary files. Real sensors cost more, and are then read less often."""
    seconds = 60

    def used_ns(pid: int) -> int:
        return sum(
            int((task / "schedstat").read_text().split()[0])
            for task in Path(f"/proc/{pid}/task").iterdir()
            if (task / "comm").read_text().strip() in ("nccltap-nvml", "nccltap-ports")
        )

    for count in (8, 64):
        job = Host(folder / str(count), [f"mlx5_{10 + n}" for n in range(count)], log="")
        with job.playing("init size=2\npause") as process:
            time.sleep(5)
            before = used_ns(process.pid)
            time.sleep(seconds)
            share = (used_ns(process.pid) - before) / (seconds * 1e9)
        yield Figure(f"Health of a GPU and {count} ports", 100 * share, "% of core", at_most=0.1)


def journal_lag(folder: Path) -> Iterator[Figure]:
    missing = 0
    for trial in range(20):
        # Each trial meets the background threads at another point of their periods.
        # Every other one also finds the timer idle.
        pause_us = 200_000 + 3_700 * trial + 1_200_000 * (trial % 2)
        script = f"init size=2\nsleep us={pause_us}\nAllReduce times=10\nsync\n"
        job = Puppet(folder / str(trial), log="")
        job.play(script + "sleep us=100000\nraise signal=9", status=-9)
        missing += 10 - sum(row.gpu_dur_ns is not None for row in job.journal_rows())
    yield Figure("Of 200 calls 100 ms before SIGKILL, not timed", missing, "calls", at_most=0)


def exit_time(folder: Path) -> Iterator[Figure]:
    def seconds(name: str, calls: int, stalls: bool) -> float:
        disk = folder / name
        disk.mkdir()
        preloads = f"{library()}:{tools.build_dir() / 'bin/libfaulty_disk.so'}"
        env = os.environ | {"LD_PRELOAD": preloads, "FAULTY_DISK": str(disk)}
        env |= {"NCCL_TAP_DIR": str(disk / "out"), "NCCL_TAP_LOG": "quiet"}
        if stalls:
            (disk / "stall").touch()
        command = [str(tools.build_dir() / "bench/call_loop"), "pace", "2000000", str(calls)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            leaving = time.monotonic()
        return time.monotonic() - leaving

    yield Figure("Exit after 40 million calls", seconds("long", 40_000_000, False), "s", at_most=10)
    yield Figure("Exit with a write that never returns", seconds("stall", 1000, True), "s", 10)


def journal_size(folder: Path) -> Iterator[Figure]:
    subprocess.run([tools.ROOT / "scripts/setup", "torch"], check=True)
    torchrun = [tools.torch_venv() / "bin/torchrun", "--nproc-per-node", "4"]

    def bytes_and_calls(example: str, steps: int) -> tuple[int, int]:
        job = Job(folder / f"{example}-{steps}", log="")
        script = tools.ROOT / f"examples/{example}.py"
        job.run(*on_private_network([*torchrun, script, "--steps", steps]))
        return sum(path.stat().st_size for path in job.files("*.tap")), len(job.calls)

    for example, steps in (("ddp", 3000), ("fsdp", 400)):
        start, first_calls = bytes_and_calls(example, 10)
        whole, calls = bytes_and_calls(example, steps)
        name = f"Journal of the {example.upper()} example"
        yield Figure(f"{name}, 10 steps", start / 4000, "kB a rank")
        yield Figure(f"{name}, further", (whole - start) / (calls - first_calls), "bytes/op", 32)

    def size_after(replays: int) -> int:
        capture = (
            "begin_capture stream=s\nAllReduce stream=s times=160\nend_capture stream=s graph=g"
        )
        step = "replay graph=g stream=s\nsync_stream stream=s"
        job = Puppet(folder / str(replays), log="", settings={"export": "none"})
        job.play(f"stream name=s\ninit size=2\n{capture}\nrepeat times={replays} {{\n{step}\n}}")
        return job.files("*.tap")[0].stat().st_size

    size = (size_after(1100) - size_after(100)) / 1000
    yield Figure("Journal, a replay of 160 calls", size, "bytes", at_most=40)


def python_loop(
    folder: Path, version: str, mode: str, *, is_on: bool = True, seconds: int = 0
) -> dict[str, float]:
    subprocess.run([tools.ROOT / "scripts/setup", "python"], check=True)
    env = os.environ | {"LD_PRELOAD": str(library()), "NCCL_TAP_DIR": str(folder)}
    env |= {"NCCL_TAP_EXPORT": "none", "NCCL_TAP_PYTHON": str(int(is_on))}
    command = [tools.cpython(version) / "bin/python", Path(__file__).with_name("python_loop.py")]
    arguments = [mode, str(tools.build_dir() / "bench"), str(seconds)]
    done = subprocess.run([*command, *arguments], env=env, stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))


def python_stacks(folder: Path) -> Iterator[Figure]:
    names = {"calls": "A call with 50 frames", "borrowed": "The same from autograd"}
    for version in ("3.9", "3.11", "3.12", "3.14"):
        for mode, name in names.items():
            ns: dict[bool, list[float]] = {False: [], True: []}
            for is_on in [False, True] * 5:
                ns[is_on].append(python_loop(folder, version, mode, is_on=is_on)["ns_per_call"])
            yield Figure(f"{name}, Python {version}", min(ns[True]) - min(ns[False]), "ns", 1000)
        used = python_loop(folder, version, "samples", seconds=30)
        yield Figure(f"Sampling, Python {version}", 100 * used["share"], "% of core", at_most=0.5)
        yield Figure("Its rate", used["rate"], "a second")


def size_of_samples(folder: Path) -> Iterator[Figure]:
    """New frames come early, so an hour writes less than six times as much as ten minutes."""
    python_loop(folder, "3.12", "samples", seconds=600)
    (journal,) = (path.read_bytes() for path in folder.rglob("*.tap"))
    facts, samples, stall = 1, 4, 5
    size, position = 0, 12
    while position < len(journal):
        _, kind, length = struct.unpack_from("<BBH", journal, position)
        size += 8 + length if kind in (facts, samples, stall) else 0
        position += 8 + length
    yield Figure("Journal of samples and all facts, an hour", 6 * size / 1e6, "MB", at_most=1)


def csv_export(_: Path) -> Iterator[Figure]:
    times = csv_speed.measure(tools.build_dir())["times_pandas"]
    yield Figure("CSV export, against pandas' to_csv", times, "times", at_least=5)


PARTS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    "cost": cost_per_call,
    "runtime": cost_per_runtime_call,
    "rate": sustained_rate,
    "background": background_cpu,
    "health": health_cpu,
    "lag": journal_lag,
    "exit": exit_time,
    "journal": journal_size,
    "python": python_stacks,
    "export": csv_export,
    "samples": size_of_samples,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all but samples"
    )
    parts = parser.parse_args().parts or [part for part in PARTS if part != "samples"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")

    print("On stand-ins for NCCL and the driver: none of this is a measurement of a GPU.")
    all_met = True
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            for figure in PARTS[part](Path(folder)):
                print(figure, flush=True)
                all_met = all_met and figure.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
