"""Runs `nccltap watch` beside a test, and reads its metrics."""

import contextlib
import re
import subprocess
from pathlib import Path

from tests.cli.program import PATIENCE_S, command
from tests.support.tracing import wait_until


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^nccltap_(\w+)\{(.*)\} (\S+)$", text, re.M)
        ]

    def __repr__(self):
        return re.sub(r"^#.*\n", "", self.text, flags=re.M)

    def series(self, name):
        return [(labels, value) for found, labels, value in self.samples if found == name]

    def sum(self, name, **wanted):
        return sum(value for labels, value in self.series(name) if wanted.items() <= labels.items())

    @property
    def state(self):
        return next((labels["state"] for labels, value in self.series("job_state") if value), None)

    @property
    def blame(self):
        return {int(labels["rank"]): labels["cause"] for labels, _ in self.series("rank_at_fault")}


class Watcher:
    def __init__(self, process, metrics_file, output_file):
        self.process = process
        self.metrics_file = metrics_file
        self._output_file = output_file

    @property
    def metrics(self):
        return Metrics(self.metrics_file.read_text() if self.metrics_file.exists() else "")

    @property
    def said(self):
        """Its output so far, with line breaks and padding as single spaces."""
        return " ".join(self._output_file.read_text().split())

    @property
    def bytes_read(self):
        """As the kernel counts them."""
        counters = Path(f"/proc/{self.process.pid}/io").read_text()
        return int(re.search(r"rchar: (\d+)", counters)[1])

    def until(self, condition):
        """The first metrics that meet it."""

        def meeting():
            metrics = self.metrics
            return metrics if condition(metrics) else None

        try:
            return wait_until(meeting, "the metrics", timeout=PATIENCE_S)
        except AssertionError as error:
            raise AssertionError(f"{self.metrics}\n{self.said[-1500:]}") from error

    def until_state(self, state):
        return self.until(lambda metrics: metrics.state == state)

    def until_later(self, seconds):
        """Its metrics once it has gone on looking for that long."""
        clock = "watch_timestamp_seconds"
        start = self.until(lambda metrics: metrics.sum(clock)).sum(clock)
        return self.until(lambda metrics: metrics.sum(clock) > start + seconds)

    def status(self):
        return self.process.wait(timeout=PATIENCE_S)


@contextlib.contextmanager
def watching(folder, *options, scratch, name="watch", **popen):
    """Gives the watch once it has looked at the folder."""
    metrics, output = scratch / f"{name}.prom", scratch / f"{name}.txt"
    words = command("watch", folder, "--interval", "0.2", "--prometheus", metrics, *options)
    with output.open("w") as file:
        process = subprocess.Popen(words, stdout=file, stderr=subprocess.STDOUT, **popen)
    try:
        watcher = Watcher(process, metrics, output)
        watcher.until(lambda metrics: metrics.state)
        yield watcher
    finally:
        process.kill()
        process.wait()
