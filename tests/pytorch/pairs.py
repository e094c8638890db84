"""Holds the report's costs against pairs of PyTorch runs, one with a fault and one without.

The truth is the difference in mean step, by the job's own clock, from the third step or from a
fault that begins in mid-run. pair_runs.py lists the jobs and their faults. A pair is right if:

- a fault that costs 4% of the step is found, with its ranks and cause;
- its cost, less the same loss in the healthy run, is within 2% of the step or 15% of itself;
- neither run has another finding, or another heavy stage above 2%. An incident on the host is
  allowed where the job's clock shows that the step was held up;
- both budgets add up, to within 10% of the job's mean step.

The runs get the environment, so CUDA_DEVICE_MAX_CONNECTIONS=1 with a new folder scores polling.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import fmean, median

from tests.pytorch.pair_runs import PAIRS, STEPS, Pair, Store
from tests.support.tracing import MS, Job

MUST_FIND = 0.04
TOLERANCE_OF_STEP = 0.02
TOLERANCE_OF_COST = 0.15
# The report's mean step may include those that set things up.
BUDGET_TOLERANCE = 0.1
# A step that is longer than the usual one by this part really was held up.
STALL = 0.05
LOSSES = ("uneven_work", "heavy_stage")
WAIT_COLUMNS = {
    *("exposed_ns", "joined_by", "fork_call_ns", "fork_ns", "join_call_ns", "join_ns", "after"),
    *("sync_start_ns", "sync_end_ns"),
}


@dataclass(frozen=True)
class Verdict:
    pair: Pair
    step_ns: float
    true_ns: float
    # None if the fault was not found, or has no cost.
    cost_ns: float | None
    errors: list

    def __str__(self):
        cost = "-" if self.cost_ns is None else f"{self.cost_ns / MS:.1f}"
        return (
            f"{self.pair.name:<30} step {self.step_ns / MS:6.1f}  true {self.true_ns / MS:6.1f}"
            f" ({self.true_ns / self.step_ns:5.1%})  reported {cost:>6}"
            f"  {'; '.join(self.errors) or 'ok'}"
        )


def judge(store, pair, *, without_waits=False):
    runs = {"faulty": pair.faulty, "healthy": pair.healthy}
    read = report_without_waits if without_waits else _report
    reports = {which: read(store.journals(run)) for which, run in runs.items()}
    step_ns = fmean(store.step_lengths(pair.faulty, pair.fault.from_step))
    true_ns = step_ns - fmean(store.step_lengths(pair.healthy, pair.fault.from_step))

    if pair.kind in LOSSES:
        found = _losses(reports["faulty"], pair.kind)
        usual_ns = _total_cost(_losses(reports["healthy"], pair.kind)) or 0
    else:
        found = [it for it in reports["faulty"]["findings"] if _is_the_fault(pair, it)]
        usual_ns = 0
    cost_ns = _total_cost(found)
    if cost_ns is not None:
        cost_ns -= usual_ns

    errors = list(_errors_about_fault(pair, found, cost_ns, true_ns, step_ns))
    for which, run in runs.items():
        expected = found if which == "faulty" else []
        errors += [f"{which}: {it}" for it in _false_alarms(store, run, reports[which], expected)]
        errors += [f"{which}: {it}" for it in _errors_in_budget(store, run, reports[which])]
    return Verdict(pair, step_ns, true_ns, cost_ns, errors)


def _losses(report, kind):
    return [loss for loss in report.get("losses", []) if loss["kind"] == kind]


def _total_cost(items):
    costs = [item.get("cost_ns") for item in items]
    return sum(costs) if costs and None not in costs else None


def _is_the_fault(pair, finding):
    return finding["kind"] == pair.kind and set(finding["ranks"]) <= set(pair.ranks)


def _errors_about_fault(pair, found, cost_ns, true_ns, step_ns):
    if not found:
        if true_ns >= MUST_FIND * step_ns:
            yield f"no {pair.kind}"
        return
    named = sorted({rank for item in found for rank in item["ranks"]})
    # A slowdown is told by its cause, and need not name the communicator's members.
    if pair.kind != "slowdown" and named != list(pair.ranks):
        yield f"names {named}, not {list(pair.ranks)}"
    if wrong := {item["cause"] for item in found if pair.cause} - {pair.cause}:
        yield f"cause {'+'.join(sorted(wrong))}, not {pair.cause}"
    if cost_ns is None:
        yield "no cost"
    elif abs(cost_ns - true_ns) > max(TOLERANCE_OF_STEP * step_ns, TOLERANCE_OF_COST * cost_ns):
        yield f"cost off by {(cost_ns - true_ns) / step_ns:+.1%} of the step"


def _false_alarms(store, run, report, expected):
    for finding in report["findings"]:
        if finding not in expected and not _is_real_stall(store, run, finding):
            yield f"false {finding['kind']} {finding['ranks']} ({finding['cause']})"
    step_ns = fmean(store.step_lengths(run))
    for loss in _losses(report, "heavy_stage"):
        if loss not in expected and loss["cost_ns"] > TOLERANCE_OF_STEP * step_ns:
            yield f"false heavy_stage {loss['ranks']}"


def _is_real_stall(store, run, finding):
    """A busy machine can hold up a rank's host, though never its simulated GPU."""
    if finding["kind"] != "incident" or finding["cause"] == "gpu_busy":
        return False
    ends = store.step_ends(run)
    step = sum(end < finding["time_ns"] for end in ends)
    if step < STEPS.start:
        return True
    usual_ns = median(store.step_lengths(run))
    # The delay can begin as one step ends.
    near = [it for it in (step, step + 1) if it in STEPS]
    return any(ends[it] - ends[it - 1] > (1 + STALL) * usual_ns for it in near)


def _errors_in_budget(store, run, report):
    budget = report.get("budget")
    if not budget:
        yield "no budget"
        return
    parts = [budget[name] for name in ("work_ns", "wait_ns", "transfer_ns")]
    if min(parts) < 0 or abs(sum(parts) - budget["step_ns"]) > len(parts):
        yield "the budget does not add up"
    if abs(budget["step_ns"] / fmean(store.step_lengths(run)) - 1) > BUDGET_TOLERANCE:
        yield f"a budget of {budget['step_ns'] / MS:.1f} ms"


def _cli(*arguments):
    done = Job.cli(*arguments)
    assert done.returncode == 0, f"nccltap {' '.join(map(str, arguments))}: {done.stderr}"
    return done.stdout


def _report(folder):
    return json.loads(_cli("report", folder, "--json"))


def report_without_waits(journals):
    with tempfile.TemporaryDirectory() as folder:
        _cli("export", journals, "--format", "ranks", "-o", folder)
        for path in list(Path(folder).rglob("*.csv")):
            _strip_waits(path)
        return _report(folder)


def _strip_waits(path):
    with path.open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    columns = [column for column in rows[0] if column not in WAIT_COLUMNS]
    with path.open("w", encoding="utf-8", newline="") as lines:
        writer = csv.DictWriter(lines, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for row in rows if (row["kind"], row["op"]) != ("meta", "waits"))


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/score-pairs",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="keeps the runs; only missing ones are made")
    parser.add_argument("pattern", nargs="?", default="", help="part of a name, like fsdp*slow_gpu")
    parser.add_argument("--without-waits", action="store_true", help="judge CSV with no waits")
    parser.add_argument("--stored", action="store_true", help="skip pairs that are not stored")
    options = parser.parse_args()

    store = Store(options.folder)
    pairs = [pair for name, pair in PAIRS.items() if fnmatch(name, f"*{options.pattern}*")]
    if options.stored:
        pairs = [pair for pair in pairs if store.has(pair.faulty) and store.has(pair.healthy)]
    if not pairs:
        parser.error("no pair matches")
    store.fill(pairs)

    right = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for verdict in pool.map(partial(judge, store, without_waits=options.without_waits), pairs):
            print(verdict)
            right += not verdict.errors
    print(f"{right} of {len(pairs)} pairs are right. Times are in milliseconds.")
    return 0 if right == len(pairs) else 1


if __name__ == "__main__":
    sys.exit(main())
