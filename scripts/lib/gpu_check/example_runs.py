"""Runs the PyTorch examples with and without the library."""

from __future__ import annotations

from dataclasses import dataclass, field

from checks import Check
from example_verdicts import ASPECTS, Run, judge
from jobs import HERE, OUT_OF_TIME, Setup
from timed_commands import CommandError, OutOfTimeError

EXAMPLES = HERE.parents[2] / "examples"


@dataclass
class Example:
    name: str
    setup: Setup
    steps: int
    runs: list[Run] = field(default_factory=list)
    failure: Check | None = None

    def run_pair(self, number: int) -> None:
        """Alternates which goes first, so that warming up favours neither. May run out of time."""
        for is_traced in (False, True) if number % 2 == 1 else (True, False):
            if self.failure:
                return
            kind = "traced" if is_traced else "untraced"
            try:
                self.runs.append(self._run(f"{self.name}-{kind}-{number}", is_traced))
            except CommandError as error:
                self.failure = Check(f"{self.name}.{kind}", "fail", f"the {kind} run {error}")

    def checks(self) -> list[Check]:
        if self.failure:
            return [self.failure, *unchecked(self.name, "a run failed")]
        if len(self.runs) < 2:
            return unchecked(self.name, OUT_OF_TIME)
        return judge(self.name, self.runs, self.steps, self.setup.shares_gpu)

    def _run(self, name: str, is_traced: bool) -> Run:
        arguments = [EXAMPLES / f"{self.name}.py", self.steps]
        job = self.setup.run(name, "run_example.py", arguments, "auto" if is_traced else None)
        ranks = job.results()
        return Run(
            [rank["weights"] for rank in ranks],
            max(rank["step_ns"] for rank in ranks),
            job.report() if is_traced else None,
        )


def unchecked(name: str, reason: str) -> list[Check]:
    return [Check(f"{name}.{aspect}", "not_checked", reason) for aspect in ASPECTS]


def check_examples(setup: Setup, names: list[str], steps: int, rounds: int) -> list[Check]:
    examples = [Example(name, setup, steps) for name in names]
    try:
        # Round by round, so that a slow machine loses repeats and not examples.
        for number in range(1, rounds + 1):
            for example in examples:
                example.run_pair(number)
    except OutOfTimeError:
        pass
    return [check for example in examples for check in example.checks()]
