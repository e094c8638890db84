"""What an example's runs, with and without the library, say about it."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any

from checks import Check

ASPECTS = ("results", "timed", "report", "health", "overhead")
_FAULTS = ("hang", "mismatch", "error")


@dataclass
class Run:
    # A digest of each rank's final weights.
    weights: list[str]
    # The slowest rank's median.
    step_ns: float
    # Of `nccltap report --json`. None for an untraced run.
    report: Any = None


def judge(name: str, runs: list[Run], steps: int, shares_gpu: bool) -> list[Check]:
    """Needs a run of each kind."""
    untraced = [run for run in runs if run.report is None]
    traced = [run for run in runs if run.report is not None]
    return [
        _judge_results(f"{name}.results", untraced, traced),
        _judge_timing(f"{name}.timed", traced),
        _judge_report(f"{name}.report", traced, shares_gpu),
        _judge_health(f"{name}.health", traced[0]),
        Check(f"{name}.overhead", "not_checked", "meaningless where ranks take turns on a GPU")
        if shares_gpu
        else _describe_overhead(f"{name}.overhead", untraced, traced, steps),
    ]


def _judge_results(name: str, untraced: list[Run], traced: list[Run]) -> Check:
    expected = untraced[0].weights
    if any(run.weights != expected for run in untraced):
        return Check(name, "not_checked", "even untraced runs end with different weights here")
    if any(run.weights != expected for run in traced):
        return Check(name, "fail", "the final weights differ with the library")
    return Check(name, "pass", "the final weights are the same, bit for bit, with the library")


def _judge_timing(name: str, traced: list[Run]) -> Check:
    for run in traced:
        coverage, ranks = run.report["coverage"], len(run.weights)
        found, timed, issued = coverage["ranks_found"], coverage["timed"], coverage["issued"]
        detail = f"{timed} of {issued} calls are timed, from {found} of {ranks} ranks"
        figures = {"timed": timed, "issued": issued}
        if found != ranks or timed != issued or timed == 0:
            return Check(name, "fail", detail, figures)
    return Check(name, "pass", detail, figures)


def _judge_report(name: str, traced: list[Run], shares_gpu: bool) -> Check:
    """A busy host can really make a rank late once, but hardly in every run."""
    findings = [finding for run in traced for finding in run.report["findings"]]
    if not findings:
        return Check(name, "pass", "no findings")
    summaries = " ".join(dict.fromkeys(finding["summary"] for finding in findings))
    is_broken = any(finding["kind"] in _FAULTS for finding in findings)
    if shares_gpu and not is_broken:
        return Check(name, "note", f"meaningless where ranks take turns on a GPU: {summaries}")
    is_repeated = len(traced) > 1 and all(run.report["findings"] for run in traced)
    if is_broken or is_repeated:
        return Check(name, "fail", summaries)
    return Check(name, "warn", f"not repeated: {summaries}")


def _judge_health(name: str, run: Run) -> Check:
    coverage, ranks = run.report["coverage"], len(run.weights)
    gpus, hosts = coverage["ranks_with_gpu_health"], coverage["hosts_with_port_health"]
    detail = f"read from the GPUs of {gpus} of {ranks} ranks, and the ports of {hosts} hosts"
    if gpus == 0:
        return Check(name, "not_checked", f"{detail}; health.gpus says why")
    if gpus < ranks:
        return Check(name, "fail", detail)
    seen = " ".join(evidence["text"] for evidence in run.report["health"])
    return Check(name, "note", f"{detail}. {seen}") if seen else Check(name, "pass", detail)


def _describe_overhead(name: str, untraced: list[Run], traced: list[Run], steps: int) -> Check:
    """Not held to a limit: the examples' steps are far shorter than a real job's."""
    calls = traced[0].report["coverage"]["issued"] / len(traced[0].weights) / steps
    if calls < 1:
        return Check(name, "not_checked", "on so few GPUs, its steps make no NCCL call")
    times = [run.step_ns for run in untraced]
    before = statistics.median(times)
    after = statistics.median(run.step_ns for run in traced)
    detail = (
        f"{after / before - 1:+.1%} of step time: {before / 1e6:.3f} ms untraced, "
        f"{after / 1e6:.3f} ms traced, at {calls:.0f} calls a step and rank"
    )
    if len(times) > 1:
        detail += f"; untraced runs differ by {(max(times) - min(times)) / before:.1%}"
    figures = {"untraced_step_ns": before, "traced_step_ns": after, "calls_per_step": calls}
    return Check(name, "note", detail, figures)
