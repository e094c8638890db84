"""What the scenarios' rows and reports say about the library."""

from __future__ import annotations

import json
import statistics
from typing import Any

from checks import Check
from scenario_plan import COUNTS, CULPRIT, PROFILED_COUNT, REPEATS

Row = dict[str, str]

# The doctor's limits: this much, plus 1%.
_ALLOWED_ERROR_NS = {"events": 50_000, "poll": 50_000, "kernel": 150_000}
# Most versions of NCCL give a plugin no times for these, or wrong ones, which the library drops.
_UNTIMED_IN_KERNEL_MODE = ("broadcast", "all_to_all")
_CAUSES = {"hang": ("never_called",), "crash": ("exited", "died")}


def _allowed_error(mode: str, length_ns: float) -> float:
    return _ALLOWED_ERROR_NS[mode] + length_ns / 100


def _rows_of(rows: list[Row], rank: int, count: int) -> list[Row]:
    found = [row for row in rows if row["rank"] == str(rank) and row["count"] == str(count)]
    return sorted(found, key=lambda row: (int(row["replay"] or 0), int(row["id"])))


def other_mode_in(rows: list[Row], mode: str) -> str | None:
    """The library falls back where NCCL is too old for `kernel`, or has another plugin."""
    modes = {row["info"] for row in rows if (row["kind"], row["op"]) == ("meta", "timing")}
    return min(modes - {mode}, default=None)


def _fault_in(rows: list[Row], times_ns: list[int], mode: str) -> str | None:
    """`rows` are those of one rank's repeated calls, which took its caller `times_ns`."""
    for index, row in enumerate(rows):
        if row["status"] != "ok":
            return f"a {row['op']} is {row['status']}"
        caller_ns = times_ns[index * len(times_ns) // len(rows)]
        least_ns = int(row["gpu_dur_ns"] or 0)
        least_ns -= int(row["uncertainty_ns"] or 0) if mode == "poll" else 0
        if least_ns > caller_ns + _allowed_error(mode, caller_ns):
            return f"a {row['op']} reads {least_ns} ns, but was over after {caller_ns}"
    return None


def judge_operation(operation: str, mode: str, rows: list[Row], results: list[Any]) -> Check:
    """All of this holds on a shared GPU too."""
    name, ranks = f"{operation}.{mode}", len(results)
    # An all-to-all is one call, or a Send and a Recv for each rank.
    expected = [REPEATS, 2 * ranks * REPEATS] if operation == "all_to_all" else [REPEATS]
    judged: list[Row] = []
    for rank, result in enumerate(results):
        own = _rows_of(rows, rank, COUNTS[operation])
        if operation == "graph":
            calls = [row["status"] for row in own if not row["replay"]]
            if calls != ["ok", "captured"]:
                return Check(name, "fail", f"rank {rank}'s call and its capture are {calls}")
            own = [row for row in own if row["replay"]]
            expected = [REPEATS if mode == "kernel" else 0]
        if len(own) not in expected:
            return Check(name, "fail", f"rank {rank} has {len(own)} rows, not {expected[0]}")
        if fault := _fault_in(own, result[operation], mode):
            return Check(name, "fail", f"on rank {rank}, {fault}")
        judged += own
    if not judged:
        return Check(name, "pass", "the capture is recorded, and its replays give the right sums")

    timed = sum(row["timing"] == mode for row in judged)
    what = "replays" if operation == "graph" else "calls"
    detail = f"{timed} of {len(judged)} {what} are timed, and the values are right"
    figures: dict[str, float] = {"timed": timed, "issued": len(judged)}
    if timed == len(judged):
        return Check(name, "pass", detail, figures)
    if mode == "kernel" and operation in _UNTIMED_IN_KERNEL_MODE:
        detail += ". NCCL does not tell its plugin true times for all of these: see docs/timing.md"
        return Check(name, "note", detail, figures)
    return Check(name, "fail", detail, figures)


def last_nccl_kernels(profile: str) -> list[int]:
    """Their lengths. Not through our own importer, which is among the things to be checked."""
    try:
        events = json.loads(profile)["traceEvents"]
    except ValueError:
        return []
    kernels = sorted(
        (event["ts"], round(event["dur"] * 1000))
        for event in events
        if event.get("cat") == "kernel" and "nccl" in event["name"]
    )
    return [length for _, length in kernels[-REPEATS:]]


def judge_profile(mode: str, rows: list[Row], kernels_ns: list[int], shares_gpu: bool) -> Check:
    name = f"profiler.{mode}"
    if len(kernels_ns) < REPEATS:
        detail = f"PyTorch's profiler saw {len(kernels_ns)} NCCL kernels of {REPEATS}"
        return Check(name, "not_checked", detail)
    ours = [
        int(row["gpu_dur_ns"]) for row in _rows_of(rows, 0, PROFILED_COUNT) if row["gpu_dur_ns"]
    ]
    if len(ours) != REPEATS:
        return Check(name, "fail", f"under the profiler, {len(ours)} of {REPEATS} calls are timed")
    error = statistics.median(ours[index] - kernels_ns[index] for index in range(REPEATS))
    length = statistics.median(kernels_ns)
    limit = _allowed_error(mode, length)
    detail = (
        f"ours differ by {error / 1e3:+.1f} µs (limit {limit / 1e3:.0f}) "
        f"from the profiler's kernels of {length / 1e6:.1f} ms"
    )
    figures = {"error_ns": error, "limit_ns": limit, "kernel_ns": length}
    if abs(error) <= limit:
        return Check(name, "pass", detail, figures)
    if shares_gpu:
        detail += (
            ". Meaningless on a shared GPU: another rank's turn can fall between the two marks"
        )
        return Check(name, "note", detail, figures)
    return Check(name, "fail", detail, figures)


def judge_failure(scenario: str, report: Any) -> Check:
    """The culprit's peers may also have errors: NCCL notices a socket that closes."""
    findings = [one for one in report["findings"] if one["kind"] in ("hang", "mismatch")]
    errors = [one for one in report["findings"] if one["kind"] == "error"]
    if scenario == "crash" and not findings and [one["ranks"] for one in errors] == [[CULPRIT]]:
        return Check(scenario, "pass", errors[0]["summary"])
    summaries = " ".join(finding["summary"] for finding in findings)
    said = {
        (one["kind"], tuple(one["ranks"]), one["cause"] in _CAUSES[scenario]) for one in findings
    }
    if said == {("hang", (CULPRIT,), True)}:
        return Check(scenario, "pass", summaries)
    detail = f"it was rank {CULPRIT}, but the report says: {summaries or 'no hang'}"
    return Check(scenario, "fail", detail)
